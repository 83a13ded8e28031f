// The types of indirect calls, and of the functions that they may reach.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Module.h>

#include <cstdint>
#include <set>

namespace bastion {

// A source-level type id where the front end gave one. A virtual call has none, and goes by the id
// of its IR signature, which every function in a vtable has too.
using TypeId = uint32_t;

class CallTypes {
 public:
  explicit CallTypes(const llvm::Module& module);

  // 0 if the site's type is not known.
  static TypeId OfSite(const llvm::CallBase& call);

  // The site types that may call a function; empty if any may.
  std::set<TypeId> OfFunction(const llvm::Function& function) const;

  bool MayCall(const llvm::CallBase& call, const llvm::Function& function) const;

  // The types that a pointer of some other type is converted to.
  std::set<TypeId> ConvertedTo() const;

 private:
  llvm::DenseMap<uint64_t, std::set<TypeId>> casts_;
  llvm::DenseMap<const llvm::Function*, std::set<TypeId>> taken_as_;
  mutable llvm::DenseMap<const llvm::Function*, std::set<TypeId>> cache_;
};

// The function that a call names, whatever its signature there; null for an indirect call.
llvm::Function* DirectCallee(const llvm::CallBase& call);

// The library function that a symbol stands for, given the linker's --wrap.
inline llvm::StringRef LibraryName(llvm::StringRef symbol) {
  symbol.consume_front("\1");
  symbol.consume_front("__real_");
  return symbol;
}

inline bool IsIndirect(const llvm::CallBase& call) {
  return !call.isInlineAsm() && !llvm::isa<llvm::GlobalValue>(call.getCalledOperand());
}

}  // namespace bastion
