// Source locations, as the policy records them.
#pragma once

#include <llvm/IR/Instruction.h>

#include <memory>
#include <vector>

#include "generated/source_facts_generated.h"

namespace bastion {

using LocationPtr = std::unique_ptr<facts::LocationT>;

// Where an instruction, a parameter or a function is in the source; null for anything else.
LocationPtr LocationOf(const llvm::Value* value);

// The instruction's location, then that of each call that it was inlined through.
std::vector<LocationPtr> InlinedLocations(const llvm::Instruction& instruction);

}  // namespace bastion
