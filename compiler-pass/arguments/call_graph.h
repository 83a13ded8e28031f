// Who calls whom, as either analysis has found it.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SetVector.h>

#include <deque>
#include <map>
#include <set>
#include <string>

#include "compiler-pass/arguments/library_models.h"
#include "compiler-pass/link/call_types.h"

namespace bastion {

using FunctionSet = llvm::SmallSetVector<llvm::Function*, 4>;

// Who else can reach into the module.
enum class World : uint8_t {
  kLibrary,        // Any module may use, or replace, what it exports.
  kProgram,        // What it exports is used by code that we do not see.
  kClosedProgram,  // It exports everything, and we assume that nothing uses that.
};

struct Callees {
  FunctionSet own;
  std::set<std::string> foreign;  // By name; an empty one stands for any.
  const Model* model = nullptr;   // For a direct call of a library function that has one.
};

class CallGraph {
 public:
  World world() const { return world_; }
  const CallTypes& types() const { return types_; }

  const Callees& CalleesOf(const llvm::CallBase& call) { return callees_[&call]; }
  const std::vector<llvm::CallBase*>& CallersOf(const llvm::Function& function) {
    return callers_[&function];
  }
  bool IsCalledFromOutside(const llvm::Function& function) const {
    return called_from_outside_.contains(&function);
  }
  // Whether code that we do not see uses it by name.
  bool IsExported(const llvm::GlobalValue& global) const;

  const std::set<std::string>& lookups() const { return lookups_; }
  const std::set<TypeId>& open_lookup_types() const { return open_lookup_types_; }
  // Whether the analysis relies on no further code coming in; see Evidence.closed_world.
  bool may_open() const { return world_ == World::kClosedProgram || ignores_plugins_; }

 protected:
  CallGraph(llvm::Module& module, World world) : module_(module), world_(world), types_(module) {}

  // False if the edge was there already.
  bool AddEdge(llvm::CallBase& call, llvm::Function& callee);

  struct Lookup {
    llvm::StringRef name;  // Empty if it is computed.
    bool is_in_plugin;
  };
  Lookup NoteLookup(const llvm::CallBase& call);

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes): each analysis fills them in.
  llvm::Module& module_;
  World world_;
  CallTypes types_;
  std::map<const llvm::CallBase*, Callees> callees_;
  llvm::DenseSet<const llvm::Function*> called_from_outside_;
  std::set<TypeId> open_lookup_types_;
  std::deque<Model> models_;
  // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  std::map<const llvm::Function*, std::vector<llvm::CallBase*>> callers_;
  std::set<std::string> lookups_;
  bool ignores_plugins_ = false;
};

// Whether a call of the named function is one of dlsym.
bool IsLookup(llvm::StringRef name, const llvm::CallBase& call);

}  // namespace bastion
