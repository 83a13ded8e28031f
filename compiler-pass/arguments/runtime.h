// The runtime library, linked into the module, and calls to it.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

#include "compiler-pass/arguments/protect.h"

namespace bastion {

using Builder = llvm::IRBuilder<>;

class Runtime {
 public:
  static llvm::Expected<Runtime> LinkInto(llvm::Module& module, const LinkOptions& options);

  // Calls a function of runtime-lib/bastion_runtime.h. Arguments are converted to its types.
  llvm::CallInst* Call(Builder& builder, llvm::StringRef name,
                       llvm::ArrayRef<llvm::Value*> arguments);

  bool Defines(const llvm::GlobalValue& global) const { return definitions_.contains(&global); }
  bool IsCall(const llvm::Instruction& instruction) const;
  // How many calls have been made of functions whose names start so.
  uint32_t Count(llvm::StringRef prefix) const;
  const llvm::DenseSet<const llvm::Function*>& callers() const { return callers_; }

 private:
  llvm::StringMap<llvm::Function*> functions_;
  llvm::DenseSet<const llvm::Value*> definitions_;
  llvm::StringMap<uint32_t> counts_;
  llvm::DenseSet<const llvm::Function*> callers_;
};

// A value of at most 64 bits as an i64, zero-extended, and back.
llvm::Value* ToWord(Builder& builder, llvm::Value* value);
llvm::Value* FromWord(Builder& builder, llvm::Value* word, llvm::Type* type);

// Where code that follows an instruction's or a parameter's definition goes.
llvm::Instruction* After(llvm::Value* definition);

}  // namespace bastion
