// Gives each call of a small function that handles its caller's memory a copy of its own. One
// caller's buffers are then not confused with another's, and only the copies on a slice change.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/IR/Module.h>

namespace bastion {

// Each copy, and its original. Callers come before their callees.
using Clones = llvm::MapVector<llvm::Function*, llvm::Function*>;

Clones CloneHelpers(llvm::Module& module);

// Of a function's copies that did not need changing, keeps only one.
void MergeClones(const Clones& clones, const llvm::DenseSet<const llvm::Function*>& changed);

}  // namespace bastion
