// Arguments that can have only a few values, all known at link time.
#pragma once

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Constants.h>

#include "compiler-pass/analysis/call_graph.h"

namespace bastion {

using ConstantSet = llvm::SmallSetVector<llvm::Constant*, 4>;

// Follows merges, arithmetic and the parameters of functions that are only called directly.
std::optional<ConstantSet> ConstantsOf(llvm::Value* value, CallGraph& calls);

}  // namespace bastion
