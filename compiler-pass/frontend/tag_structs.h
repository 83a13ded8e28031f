// Keeps structs of different names apart through the link, which merges those of one layout.
#pragma once

#include <llvm/IR/Module.h>

namespace bastion {

// Gives each struct a last field of no size whose type depends on its name (annotation::IsTag).
// Only the types that addresses and locals are declared with change; no value's type does.
class TaggedStructs {
 public:
  explicit TaggedStructs(llvm::Module& module);

  llvm::Type* Of(llvm::Type* type);

 private:
  llvm::Constant* Retag(llvm::Constant* constant);
  llvm::AttributeList Retag(llvm::LLVMContext& context, llvm::AttributeList attributes);
  void Retag(llvm::Instruction& instruction);

  llvm::DenseMap<llvm::Type*, llvm::Type*> tagged_;
};

// The name that the source gives a struct. Types of one name, such as a template's instances, are
// numbered in the IR.
llvm::StringRef SourceName(const llvm::StructType& type);

}  // namespace bastion
