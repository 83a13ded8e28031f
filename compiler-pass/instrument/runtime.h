// Calls of the runtime library. The optimiser sees only its declarations, which say that it changes
// none of the program's memory. Its code is linked in afterwards.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

namespace bastion {

using Builder = llvm::IRBuilder<>;

struct RuntimeOptions {
  std::string path;
  bool is_library = false;
  bool locks_table = false;  // A protection key guards the table.
};

class Runtime {
 public:
  static llvm::Expected<Runtime> Load(llvm::Module& module, const RuntimeOptions& options);

  // A function of runtime-lib/bastion_runtime.h, and a call of one. Numbers and pointers are
  // converted to its parameters' types.
  llvm::Function* Declare(llvm::StringRef name);
  struct Argument {
    Argument(llvm::Value* given) : value(given) {}  // NOLINT(google-explicit-constructor)
    Argument(uint64_t given) : number(given) {}     // NOLINT(google-explicit-constructor)
    llvm::Value* value = nullptr;
    uint64_t number = 0;
  };
  llvm::CallInst* Call(Builder& builder, llvm::StringRef name, llvm::ArrayRef<Argument> arguments);
  // The name of the runtime's function that an instruction calls; empty if it calls none.
  static llvm::StringRef CalleeOf(const llvm::Instruction& instruction);

  // The address of module_page.table_use (runtime-lib/module.h).
  llvm::Constant* TableUse();
  // No call may be made after this.
  llvm::Error LinkIn();
  static bool Defines(const llvm::Function& function);

  const RuntimeOptions& options() const { return options_; }
  uint32_t Count(llvm::StringRef prefix) const;  // Of the calls of functions whose names start so.
  // The functions that call the runtime, or have been changed for its sake in another way.
  void NoteChanged(llvm::Function& function);
  const llvm::DenseSet<const llvm::Function*>& callers() const { return callers_; }

 private:
  Runtime(llvm::Module& module, std::unique_ptr<llvm::Module> library, RuntimeOptions options);

  llvm::Module* module_;
  std::unique_ptr<llvm::Module> library_;
  RuntimeOptions options_;
  llvm::StringMap<llvm::GlobalValue*> declared_;
  llvm::StringMap<uint32_t> counts_;
  llvm::DenseSet<const llvm::Function*> callers_;
};

// A value of at most 64 bits as an i64, zero-extended.
llvm::Value* ToWord(Builder& builder, llvm::Value* value);

// A builder for the code that follows an instruction's or a parameter's definition.
struct BuilderAfter : Builder {
  explicit BuilderAfter(llvm::Value* definition);
};

}  // namespace bastion
