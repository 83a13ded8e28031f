// The call graph of a large program: an indirect call may reach any function of a type that it can
// call.
#pragma once

#include "compiler-pass/arguments/call_graph.h"

namespace bastion {

class TypedCalls : public CallGraph {
 public:
  TypedCalls(llvm::Module& module, World world);

  // A library function that a call may enter. Its declaration is null if it is not known.
  struct LibraryCall {
    llvm::CallBase* call;
    llvm::Function* declaration;
    const Model* model;  // Null if it has none.
  };
  const std::vector<LibraryCall>& library_calls() const { return library_calls_; }

 private:
  void AddCall(llvm::CallBase& call);
  void AddTarget(llvm::CallBase& call, llvm::Function& function);
  void AddUnknown(llvm::CallBase& call, llvm::StringRef name);
  void FollowLookup(llvm::CallBase& lookup);

  std::vector<llvm::Function*> taken_;
  std::vector<llvm::CallBase*> indirect_;
  std::vector<llvm::CallBase*> lookup_calls_;
  std::vector<LibraryCall> library_calls_;
};

}  // namespace bastion
