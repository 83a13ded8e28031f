// Keeps the code maps of libraries from one link to the next. Making those of the C library alone
// would double the time of a small link, and a configure script makes hundreds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "metadata/elf/elf_image.h"

namespace bastion::link {

struct MapCache {
  // The library's map, compressed. The cache only saves time, so a file that is outdated, damaged
  // or cannot be written is no error. Throws Error if the library cannot be analysed.
  std::vector<uint8_t> MapOf(const ElfImage& library) const;

  std::vector<std::string> folders;  // A new map goes into the last one.
  std::vector<uint8_t> maker;        // Tells this build of the analysis from others.
};

}  // namespace bastion::link
