#include "compiler-pass/arguments/call_graph.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Constants.h>

namespace bastion {
namespace {

using namespace llvm;

// dlopen(NULL) gives the program itself, and loads nothing that the monitor would notice.
bool OpensItself(const Module& module) {
  const Function* open = module.getFunction("dlopen");
  return open != nullptr && any_of(open->users(), [](const User* user) {
           const auto* call = dyn_cast<CallBase>(user);
           return call != nullptr && call->arg_size() != 0 &&
                  isa<ConstantPointerNull>(call->getArgOperand(0));
         });
}

}  // namespace

bool IsLookup(StringRef name, const CallBase& call) {
  return (name == "dlsym" || name == "dlvsym") && call.arg_size() >= 2;
}

bool CallGraph::IsExported(const GlobalValue& global) const {
  return !global.isDeclarationForLinker() && !global.hasLocalLinkage() &&
         !global.getName().starts_with("llvm.") &&
         (global.getName() != "main" || world_ == World::kLibrary) &&
         (world_ != World::kClosedProgram || !global.hasDefaultVisibility());
}

bool CallGraph::AddEdge(CallBase& call, Function& callee) {
  if (!callees_[&call].own.insert(&callee)) return false;
  callers_[&callee].push_back(&call);
  return true;
}

CallGraph::Lookup CallGraph::NoteLookup(const CallBase& call) {
  Lookup lookup{};
  if (getConstantStringInfo(call.getArgOperand(1), lookup.name) && !lookup.name.empty())
    lookups_.insert(lookup.name.str());
  lookup.is_in_plugin = world_ != World::kLibrary && !isa<Constant>(call.getArgOperand(0)) &&
                        module_.getFunction("dlopen") != nullptr && !OpensItself(module_);
  ignores_plugins_ |= lookup.is_in_plugin;
  return lookup;
}

}  // namespace bastion
