// Puts a policy together.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "generated/policy_generated.h"
#include "metadata/elf/elf_image.h"
#include "metadata/format/labels.h"
#include "metadata/format/policy.h"
#include "metadata/link/map_cache.h"

namespace bastion::link {

struct Libraries {
  std::span<const std::string> paths;
  MapCache cache;
};

// A sealed policy for an image, with maps of its libraries. `facts` is a SourceFacts buffer, or
// empty. Throws Error.
std::vector<uint8_t> BuildPolicy(const ElfImage& image, Bytes facts, std::span<const Label> labels,
                                 const Libraries& libraries,
                                 const format::DerivationT* derivation = nullptr);

}  // namespace bastion::link
