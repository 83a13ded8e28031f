// The pieces of which both analyses make their instrumentation of writes.
#pragma once

#include "compiler-pass/arguments/twins.h"

namespace bastion {

// Makes entries of the class for what a store writes, from its value's twin.
void InstrumentStore(llvm::StoreInst& store, uint8_t shadow_class, Twins& twins, Runtime& runtime);

// Where an effect writes. Null, which the runtime ignores, if the call's result says that it did
// not.
llvm::Value* TargetOf(Builder& builder, llvm::CallBase& call, const Effect& effect);
llvm::Value* SizeOf(Builder& builder, llvm::CallBase& call, const Effect& effect,
                    llvm::Value* target, Twins& twins, Runtime& runtime);

// Replaces a call of realloc with one that moves the block's entries too.
void ReplaceResize(llvm::CallBase& call, const Effect& effect, Runtime& runtime);

}  // namespace bastion
