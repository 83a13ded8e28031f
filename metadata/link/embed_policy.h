// The last step of a link.
//
// The link must have had these two more arguments, from the folder that holds the plugins:
//
//   placeholder.o -Wl,-T,placeholder.ld
//
// It may have stripped symbols (-s), but types are then lost for functions that objects from other
// compilers define.
#pragma once

#include <string>

#include "metadata/link/map_cache.h"

namespace bastion {

// Analyses the executable or shared object at `path`, joins that with the facts that the pass left
// in it, and gives the file its policy in place of the facts and labels.
// The file is rewritten in place, so the driver links under a temporary name. Throws Error.
void EmbedPolicy(const std::string& path, const link::MapCache& cache = {});

}  // namespace bastion
