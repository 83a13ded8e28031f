// Reading SourceFacts (metadata/format/source_facts.fbs), where most fields may be absent.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "generated/source_facts_generated.h"
#include "metadata/base/byte_reader.h"
#include "metadata/elf/debug_info.h"

namespace bastion {

// The buffer must be 8-byte aligned. Throws Error unless every index and grade in it is in range.
// The sites are left to SiteNumbered.
const facts::SourceFacts& VerifyFacts(Bytes buffer);

uint32_t SiteCount(const facts::SourceFacts& facts);
// Verifies the site, and throws Error if it is damaged.
const facts::Site& SiteNumbered(const facts::SourceFacts& facts, uint32_t index);
std::vector<const facts::Site*> AllSites(const facts::SourceFacts& facts);  // Likewise.

// An absent vector reads as an empty one.
template <typename T>
const flatbuffers::Vector<T>& Items(const flatbuffers::Vector<T>* vector) {
  static const uint64_t kNoItems = 0;
  return vector != nullptr ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(&kNoItems);
}

inline std::string_view TextOf(const flatbuffers::String* text) {
  return text != nullptr ? text->string_view() : std::string_view();
}

// Null if the site is, or if it binds nothing.
const facts::Binding* BindingOf(const facts::SourceFacts* source, const facts::Site* site);
// How many parameters the call passes, as far as its graded arguments show.
unsigned ParameterCount(const facts::WrapperUse& use);
SourceLocation LineOf(const facts::Location* location);  // Empty if that is null.

}  // namespace bastion
