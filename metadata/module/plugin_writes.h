// Which of a host's tracked memory a plugin can both reach and write (SourceFacts.exposed).
//
// A plugin that bastion-cc did not build writes memory without updating its shadow entries, and the
// stale entries would look like corruption. So the classes of such memory are lowered: they are no
// longer compared. Where the analysis is unsure it lowers a class, so that a correct program lives.
#pragma once

#include "metadata/format/grades.h"
#include "metadata/module/module.h"

namespace bastion {

// Whether `other` imports, or names in a lookup, one of the host's SourceFacts.exports.
bool UsesExportsOf(const Module& host, const Module& other);

// Every class that a plugin could lower. A plugin that cannot be analysed lowers them all.
ClassSet ExposedClasses(const Module& host);

// The host's classes that `other` lowers. A module that dlopen did not load counts as a plugin only
// if it uses the host's exports. A protected plugin of the host's own version lowers nothing.
ClassSet ClassesLoweredBy(const Module& host, const Module& other, bool is_dlopened);

}  // namespace bastion
