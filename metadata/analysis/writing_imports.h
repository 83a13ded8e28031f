// The functions of other modules through which a module's code may write memory.
#pragma once

#include <string_view>
#include <vector>

#include "metadata/elf_image.h"

namespace bastion::analysis {

// Every imported function but the few of the C library that are known to write through no pointer.
// The names lie in the image. Throws Error.
std::vector<std::string_view> FindWritingImports(const ElfImage& image);

}  // namespace bastion::analysis
