// Functions that are reached by adding an entry of a table to the address of a block of code.
//
// A runtime that generates code at build time may link it in as one block, with no unwind data and
// no relocations. Only the block's address is ever taken, and nothing says where the table is.
#pragma once

#include <span>
#include <vector>

#include "metadata/analysis/binary.h"

namespace bastion::analysis {

// Fewer entries could lead to functions by chance.
inline constexpr size_t kMinOffsetTableSize = 16;

// A stretch of code between FDEs.
struct Gap {
  LinkRange range;
  std::vector<LinkAddress> bases;  // The addresses in it that are taken.
};

// Searches the constant data for a run of 32-bit offsets, alone or as a field of small records,
// that lead from a base to one start after another. `starts` are the places where a function
// may begin. Dead code has such starts too, but no table.
std::vector<LinkAddress> ReadOffsetTables(const Binary& binary, std::span<const Gap> gaps,
                                          const CodeBitmap& starts);

}  // namespace bastion::analysis
