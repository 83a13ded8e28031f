// Changes that keep a module's meaning and make the analysis sharper.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/Module.h>

#include "compiler-pass/arguments/call_graph.h"

namespace bastion {

// Applies --wrap, removes unreachable blocks, gives each invoke a block of its own to return to,
// and makes the copy of a struct that is passed by value explicit where every caller is known.
void Normalize(llvm::Module& module);

// The functions that only ever return a new block: from malloc, or from the end of a pool.
FunctionSet FindAllocators(llvm::Module& module, World world);

// Each copy, and its original. Callers come before their callees.
using Clones = llvm::MapVector<llvm::Function*, llvm::Function*>;

// Gives each call of a small function that handles its caller's memory a copy of its own, so that
// one caller's buffers are not confused with another's.
Clones CloneHelpers(llvm::Module& module, World world, const FunctionSet& allocators);

// Calls the original again in place of each copy that did not need changing.
void DropClones(const Clones& clones, llvm::DenseSet<const llvm::Function*> changed);

}  // namespace bastion
