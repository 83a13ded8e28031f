#include "compiler-pass/arguments/flow_graph.h"

namespace bastion {
namespace {

constexpr unsigned kFewPlaces = 256;
constexpr uint32_t kOffersToBeBusy = 32;

}  // namespace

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

// In a tangled graph, most of what a node is offered it has already.
void FlowGraph::MergeFew(llvm::ArrayRef<PlaceId> places, NodeId to) {
  ++steps_;
  Node& target = nodes_[to];
  const bool is_busy = ++target.offers >= kOffersToBeBusy;
  if (is_busy && places.back() >= target.known.size()) target.known.resize(places.back() + 1);
  for (const PlaceId place : places) {
    if (is_busy && target.known.test(place)) continue;
    if (is_busy) target.known.set(place);
    Add(to, place);
  }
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
    llvm::SmallVector<PlaceId> few;
    if (fresh.count() <= kFewPlaces) {
      for (const PlaceId place : fresh) few.push_back(place);
    }
    for (const NodeId successor : node.successors)
      few.empty() ? Merge(fresh, successor) : MergeFew(few, successor);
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
