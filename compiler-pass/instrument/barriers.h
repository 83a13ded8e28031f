// Write barriers, and the inline tests of the filter. Both go in once the code has been optimised,
// so that they hinder nothing.
#pragma once

#include "compiler-pass/analysis/plan.h"
#include "compiler-pass/instrument/runtime.h"

namespace bastion {

// Before optimisation: marks each write that needs no barrier. The mark is an alias scope, which
// the optimiser keeps only where that stays true. A write that it makes up gets a barrier.
void ExemptWrites(llvm::Module& module, const Plan& plan);

// After it: has each write without that mark update the entries that it hits, and makes each call
// of the runtime that has nothing to do without entries depend on the filter.
void InsertBarriers(llvm::Module& module, Runtime& runtime);

}  // namespace bastion
