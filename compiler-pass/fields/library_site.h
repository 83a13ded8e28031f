// A call of a library that is being instrumented.
#pragma once

#include "compiler-pass/fields/field_writes.h"

namespace bastion {

class LibrarySite {
 protected:
  LibrarySite(const Kept& kept, const TypedCalls::LibraryCall& library, Runtime& runtime)
      : kept_(kept),
        library_(library),
        call_(*library.call),
        runtime_(runtime),
        before_(&call_),
        after_(After(&call_)) {
    after_.SetCurrentDebugLocation(call_.getDebugLoc());
  }

  // Null, which the runtime ignores, if a call through a pointer went to another function.
  llvm::Value* IfCalled(Builder& builder, llvm::Value* address) const {
    if (!IsIndirect(call_) || library_.declaration == nullptr) return address;
    return builder.CreateSelect(
        builder.CreateICmpEQ(call_.getCalledOperand(), library_.declaration), address,
        llvm::ConstantPointerNull::get(builder.getPtrTy()));
  }

  const Kept& kept_;
  const TypedCalls::LibraryCall& library_;
  llvm::CallBase& call_;
  Runtime& runtime_;
  Builder before_;
  Builder after_;
};

// For a function that has no model, and is judged by its prototype.
void InstrumentUnknownCall(const Kept& kept, const TypedCalls::LibraryCall& library,
                           Runtime& runtime);

}  // namespace bastion
