// Changes that keep a module's meaning and make it easier to analyse and to instrument.
#pragma once

#include <llvm/IR/Module.h>

namespace bastion {

// Applies --wrap, removes unreachable blocks, gives each invoke a block of its own to return to,
// and makes the copy of a struct that is passed by value explicit where every caller is known.
void Normalize(llvm::Module& module);

}  // namespace bastion
