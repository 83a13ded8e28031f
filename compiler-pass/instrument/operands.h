// The addresses and sizes that a library call's model speaks of, as values.
#pragma once

#include "compiler-pass/analysis/call_graph.h"
#include "compiler-pass/instrument/runtime.h"

namespace bastion {

// The address, or else null, which the runtime ignores.
llvm::Value* OnlyIf(Builder& builder, llvm::Value* condition, llvm::Value* address);
// The same, if a call through a pointer went to this very function.
llvm::Value* IfCalled(Builder& builder, const LibraryCall& library, llvm::Value* address);

// Where an effect writes, if the call's result says that it did.
llvm::Value* TargetOf(Builder& builder, const LibraryCall& library, const Effect& effect,
                      Runtime& runtime);

// The most that a kString extent allows.
llvm::Value* LimitOf(Builder& builder, llvm::CallBase& call, const Extent& extent);
// `target` is the string of a kString, and the buffer of a kPointedLength.
llvm::Value* SizeOf(Builder& builder, llvm::CallBase& call, const Extent& extent,
                    llvm::Value* target, Runtime& runtime);

}  // namespace bastion
