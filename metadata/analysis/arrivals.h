// The addresses in a module that control can reach other than by a direct call or jump: the cases
// of switches, landing pads, and the second return of setjmp.
//
// The flow context decodes instructions only as it needs them, and cannot find these that way.
#pragma once

#include <vector>

#include "metadata/analysis/decoded_module.h"

namespace bastion::analysis {

// Recognises a setjmp by what it does, because the loader's, or a program's own, has no symbol.
bool ReadsItsReturnAddress(const ElfImage& image, LinkRange function);

// Sorted by function, and then by kind.
std::vector<code::Arrival> FindArrivals(const DecodedModule& module);

}  // namespace bastion::analysis
