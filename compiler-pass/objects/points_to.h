// Where each pointer may point, who calls whom, and what writes memory: an inclusion-based analysis
// of the whole module, by object and field. It changes nothing.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Operator.h>

#include <set>

#include "compiler-pass/arguments/call_graph.h"
#include "compiler-pass/objects/views.h"

namespace bastion {

// A store, or one effect of a library call. main's own effect is to receive its arguments.
struct Write {
  llvm::Instruction* at;
  NodeId address;
  Size size;
  const Model* model = nullptr;  // Null for a store.
  const Effect* effect = nullptr;
  NodeId source = 0;  // For a copy, where from.
};

inline bool Frees(const Write& write) {
  return write.effect != nullptr &&
         (write.effect->kind == Effect::kRelease || write.effect->kind == Effect::kErase);
}

class PointsTo : public CallGraph {
 public:
  // Each call of one of `allocators` is taken to return new memory, for as long as that holds up.
  PointsTo(llvm::Module& module, World world, const FunctionSet& allocators);

  // False if the module was too large to finish, in which case nothing here may be relied on.
  bool solved() const { return solved_; }
  Memory& memory() { return memory_; }
  const std::vector<Write>& writes() const { return writes_; }

  NodeId NodeOf(llvm::Value* value);
  // The pointers that are stored where those of `node` point.
  NodeId Contents(NodeId node, Size size);
  const PlaceSet& Places(NodeId node);
  Span SpanOf(NodeId node, Size size);

 private:
  struct PoolCall {
    llvm::CallBase* call;
    NodeId returned;
    ObjectId block;
  };

  // constraints.cpp: the module's own code.
  void AddGlobal(llvm::GlobalVariable& global);
  void AddInitializer(NodeId at, llvm::Constant* value);
  void AddConstant(llvm::Constant& constant, NodeId node);
  void AddInstruction(llvm::Instruction& instruction);
  void AddOperator(llvm::Operator& operation, NodeId node);
  void AddArithmetic(llvm::Operator& operation, NodeId node);
  NodeId AddGep(llvm::GEPOperator& gep);
  void AddAtomic(llvm::Instruction& instruction, llvm::Value* address, llvm::Value* value);
  void AddStore(NodeId address, Size size, NodeId value);
  NodeId Map(NodeId from, std::function<PlaceId(PlaceId)> step);
  NodeId Shifted(NodeId from, std::optional<int64_t> offset);
  NodeId NodeAt(ObjectId object);
  void RaiseDoubt(NodeId address, Size size, const Doubt& doubt);

  // calls.cpp: calls between its functions.
  void AddCall(llvm::CallBase& call);
  bool AddIntrinsic(llvm::CallBase& call);
  void AddTarget(llvm::CallBase& call, ObjectId target);
  void Link(llvm::CallBase& call, llvm::Function& callee);
  void AddMain(llvm::Function& main);
  NodeId ResultOf(llvm::Function& function);
  ObjectId VariableArguments(llvm::Function& function);

  // library_calls.cpp: calls out of it, and into it.
  void AddForeignMemory();
  void CallLibrary(llvm::CallBase& call, llvm::StringRef name, const llvm::Function* declaration);
  void AddLookup(llvm::CallBase& call);
  void ApplyModel(llvm::CallBase& call, const Model& model, bool is_direct);
  void ApplyEffect(llvm::CallBase& call, const Model& model, const Effect& effect, bool is_direct);
  void AddCallback(llvm::CallBase& call, const Callback& callback);
  NodeId PointersOf(llvm::CallBase& call, const Pointers& pointers);
  NodeId Channel(llvm::StringRef name);
  void CallUnknown(llvm::CallBase& call, llvm::StringRef name, const llvm::Function* declaration);
  void Escape(NodeId node, const Doubt& doubt);
  void EscapePlace(PlaceId at, const Doubt& doubt);
  void OpenFunction(llvm::Function& function);

  // points_to.cpp: what can be decided only once the graph has settled.
  bool SettleHandles();
  bool SettlePools();
  bool SettleIntegers();

  const FunctionSet& allocators_;
  Structs structs_;
  FlowGraph graph_;
  Memory memory_;
  Views views_;
  bool solved_ = false;

  llvm::DenseMap<const llvm::Value*, NodeId> nodes_;
  llvm::DenseMap<const llvm::Function*, NodeId> results_;
  llvm::DenseMap<const llvm::Function*, ObjectId> variable_arguments_;
  llvm::DenseMap<std::pair<NodeId, uint64_t>, NodeId> contents_;
  llvm::StringMap<NodeId> channels_;
  llvm::DenseSet<const llvm::Function*> opened_;
  std::vector<Write> writes_;
  std::vector<NodeId> read_addresses_;
  std::vector<PoolCall> pool_calls_;
  std::vector<NodeId> made_from_integers_;
  std::vector<std::pair<PlaceId, Doubt>>
      handed_;  // Given to a library as void *; see SettleHandles.
  llvm::DenseSet<PlaceId> escaped_;
  std::map<ObjectId, std::string> looked_up_;

  NodeId nothing_ = 0;
  NodeId library_ = 0;     // What a library's pointers may point at.
  NodeId anything_ = 0;    // The part of that which may hold the program's own types.
  NodeId text_ = 0;        // The same for its char pointers.
  NodeId handles_ = 0;     // The same for its void pointers: it may hand back what it was given.
  NodeId given_away_ = 0;  // Pointers that a library can read.
  NodeId scrambled_ = 0;   // Pointers that became integers and were taken apart.
  ObjectId opaque_ = 0;    // A library's memory, of none of the program's types.
  ObjectId plugin_ = 0;    // The code and data of what the program may load.
};

}  // namespace bastion
