// Where a function's switches lead.
#pragma once

#include <span>
#include <vector>

#include "metadata/analysis/binary.h"

namespace bastion::analysis {

// No instruction says how long a table is. It is read up to the next address that any code refers
// to, or its first entry that leads out of the code, which finds every case and rarely a few more.
//
// `instructions` are those of the function that refer to something. `table_bounds` is sorted.
std::vector<LinkAddress> ReadJumpTables(const Binary& binary, LinkRange function,
                                        std::span<const Instruction> instructions,
                                        std::span<const LinkAddress> table_bounds);

}  // namespace bastion::analysis
