// Puts a policy together.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "generated/policy_generated.h"
#include "metadata/elf_image.h"
#include "metadata/marks.h"

namespace bastion::link {

// A sealed policy for an image, with maps of the libraries at those paths. `facts` is a SourceFacts
// buffer, or empty. Throws Error.
std::vector<uint8_t> BuildPolicy(const ElfImage& image, Bytes facts, std::span<const Mark> marks,
                                 std::span<const std::string> libraries,
                                 const format::DerivationT* derivation = nullptr);

}  // namespace bastion::link
