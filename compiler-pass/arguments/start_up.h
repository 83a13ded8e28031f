// The code that runs before any of the module's own.
#pragma once

#include "compiler-pass/arguments/runtime.h"

namespace bastion {

struct InitialValue {
  llvm::GlobalVariable* global;
  uint8_t shadow_class;
};

// Starts the runtime, and records the initial values.
// Returns the end of that code, or null if a library needs none.
llvm::Instruction* AddStartUp(llvm::Module& module, bool is_library,
                              llvm::ArrayRef<InitialValue> values, Runtime& runtime);

}  // namespace bastion
