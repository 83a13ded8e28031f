// Using memory as a struct, and copying it as one. Each object has fields of its own, and wherever
// two structs are laid over one object, the fields that overlap are joined.
#pragma once

#include "compiler-pass/objects/memory.h"

namespace bastion {

class Views {
 public:
  Views(Memory& memory, FlowGraph& graph)
      : memory_(memory), structs_(memory.structs()), graph_(graph) {}

  // A node for the places of `base`, seen as the start of a `type`.
  NodeId View(NodeId base, Struct type);

  // Carries pointers from the memory at `from` to that at `to`.
  void Copy(NodeId to, NodeId from, Size size);

  // Decides what had to wait for the graph to settle. True if anything changed.
  bool Settle();

 private:
  void Consider(NodeId result, PlaceId at, Struct type);
  bool HoldsStruct(const Place& place, Struct type);
  bool Fits(const Place& place, Struct type);
  void Overlay(PlaceId at, Struct type);
  void AddRoot(PlaceId at, Struct type);
  void TransferStruct(PlaceId to, ObjectId from, Struct type, Size size);
  void Transfer(PlaceId to, PlaceId from, Size size);

  Memory& memory_;
  Structs& structs_;
  FlowGraph& graph_;
  llvm::DenseMap<std::pair<NodeId, Struct>, NodeId> results_;
  llvm::DenseMap<ObjectId, llvm::SmallSetVector<std::pair<PlaceId, Struct>, 2>> roots_;
  std::vector<std::pair<NodeId, PlaceId>> foreign_;
};

}  // namespace bastion
