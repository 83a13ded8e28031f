// Tail calls. A frame that has vanished cannot be checked, but a program may rely on tail calls to
// loop without growing its stack. So those in a cycle are kept, and other indirect ones are not.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include "compiler-pass/ir/call_types.h"

namespace bastion {

using CallSet = llvm::DenseSet<const llvm::CallBase*>;

// The calls that are marked musttail, or are in tail position on a cycle of such calls.
CallSet FindLoopingTailCalls(const llvm::Module& module, const CallTypes& types);

// Makes each looping call return at once and marks it as a tail call, which instrumentation
// elsewhere in its function would otherwise prevent. Forbids all other indirect tail calls.
void SettleTailCalls(llvm::Module& module, const CallSet& looping);

}  // namespace bastion
