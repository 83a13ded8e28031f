// Inclusion constraints over sets of small integers, solved as they are added.
#pragma once

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SparseBitVector.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

namespace bastion {

using NodeId = uint32_t;
using PlaceId = uint32_t;
using PlaceSet = llvm::SparseBitVector<128>;

class FlowGraph {
 public:
  using Watcher = std::function<void(PlaceId)>;

  NodeId NewNode() {
    nodes_.emplace_back();
    return nodes_.size() - 1;
  }

  void Add(NodeId node, PlaceId place);
  // Whatever is or comes to be in `from` is in `to`.
  void Connect(NodeId from, NodeId to);
  // Calls `watcher` once for each place that is or comes to be in the node.
  void Watch(NodeId node, Watcher watcher);

  // Runs to a fixed point. Gives up, and returns false, after `budget` steps in all.
  bool Solve(uint64_t budget);

  const PlaceSet& Places(NodeId node) const { return nodes_[node].places; }

 private:
  struct Node {
    PlaceSet places;
    PlaceSet fresh;  // Those that have not been passed on yet.
    // Some of `places`, found without a walk down that list. Only a busy node has any.
    llvm::BitVector known;
    uint32_t offers = 0;
    std::vector<NodeId> successors;
    std::vector<uint32_t> watchers;
  };

  void Merge(const PlaceSet& places, NodeId to);
  void MergeFew(llvm::ArrayRef<PlaceId> places, NodeId to);

  std::deque<Node> nodes_;
  std::deque<Watcher> watchers_;
  llvm::DenseSet<std::pair<NodeId, NodeId>> edges_;
  std::deque<NodeId> pending_;
  uint64_t steps_ = 0;
};

}  // namespace bastion
