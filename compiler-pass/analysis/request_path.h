// Tells a server's start-up code, whose cost does not matter, from the code that may run for each
// request. A mistake here changes what is tracked and what that costs, and never what is allowed.
#pragma once

#include "compiler-pass/analysis/call_graph.h"

namespace bastion {

class RequestPath {
 public:
  RequestPath(llvm::Module& module, CallGraph& calls);

  // False for a program that never waits for connections. All its code is then on the path.
  bool has_start_up() const { return !blocks_.empty(); }
  // Whether it starts a process for each connection, which dwarfs what tracking costs.
  bool forks() const { return forks_; }
  // Whether an instruction or a parameter may run for a request. A global is set at start-up.
  bool Has(const llvm::Value* value) const;

 private:
  void AddCallees(const llvm::CallBase& call, CallGraph& calls);

  llvm::SetVector<const llvm::Function*> functions_;
  // Of functions that start up and then serve: the blocks from the wait on.
  llvm::SetVector<const llvm::BasicBlock*> blocks_;
  bool forks_ = false;
};

}  // namespace bastion
