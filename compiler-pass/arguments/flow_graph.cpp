#include "compiler-pass/arguments/flow_graph.h"

namespace bastion {

void FlowGraph::Add(NodeId node, PlaceId place) {
  Node& target = nodes_[node];
  if (!target.places.test_and_set(place)) return;
  if (target.fresh.empty()) pending_.push_back(node);
  target.fresh.set(place);
}

void FlowGraph::Merge(const PlaceSet& places, NodeId to) {
  ++steps_;
  Node& target = nodes_[to];
  PlaceSet added;
  added.intersectWithComplement(places, target.places);
  if (added.empty()) return;
  if (target.fresh.empty()) pending_.push_back(to);
  target.places |= added;
  target.fresh |= added;
}

void FlowGraph::Connect(NodeId from, NodeId to) {
  if (from == to || !edges_.insert({from, to}).second) return;
  nodes_[from].successors.push_back(to);
  Merge(nodes_[from].places - nodes_[from].fresh, to);
}

void FlowGraph::Watch(NodeId node, Watcher watcher) {
  PlaceSet settled;
  settled.intersectWithComplement(nodes_[node].places, nodes_[node].fresh);
  nodes_[node].watchers.push_back(watchers_.size());
  const Watcher& kept = watchers_.emplace_back(std::move(watcher));
  for (const PlaceId place : settled) kept(place);
}

bool FlowGraph::Solve(uint64_t budget) {
  while (!pending_.empty() && steps_ < budget) {
    Node& node = nodes_[pending_.front()];
    pending_.pop_front();
    const PlaceSet fresh = std::exchange(node.fresh, {});
    for (const NodeId successor : node.successors) Merge(fresh, successor);
    // A watcher that is added meanwhile has been shown these places already.
    for (const uint32_t index : std::vector(node.watchers)) {
      const Watcher& watcher = watchers_[index];
      for (const PlaceId place : fresh) {
        ++steps_;
        watcher(place);
      }
    }
  }
  return pending_.empty();
}

}  // namespace bastion
