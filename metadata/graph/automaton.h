// Which sensitive system call can follow which: a pushdown automaton over the program's control
// flow.
//
// A state is a whole stack. One follows another if some frames can return, one frame can go from
// its old call to its new one, and the new frames can be entered, all without a sensitive call on
// the way. Such a path is called silent.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "metadata/graph/edges.h"
#include "metadata/graph/paths.h"

namespace bastion::graph {

// The address after the syscall instruction, and then the return addresses from the innermost on.
using CallStack = std::span<const CodePoint>;

// A depth-first search that meets each block once.
class Frontier {
 public:
  explicit Frontier(BlockId start) { Add(start); }

  void Add(std::optional<BlockId> id) {
    if (id && seen_.insert(*id).second) pending_.push_back(*id);
  }
  void AddAll(const std::vector<BlockId>& ids) {
    for (const BlockId id : ids) Add(id);
  }
  std::optional<BlockId> Take() {
    if (pending_.empty()) return std::nullopt;
    const BlockId id = pending_.back();
    pending_.pop_back();
    return id;
  }

 private:
  std::vector<BlockId> pending_;
  std::unordered_set<BlockId> seen_;
};

// These throw Error if a module cannot be analysed.
class Automaton {
 public:
  // `sensitive` are the calls that cannot be made without being seen.
  Automaton(const Linkage& linkage, const Edges& edges, Paths& paths, const SyscallSet& sensitive)
      : linkage_(linkage), edges_(edges), paths_(paths), sensitive_(sensitive) {}

  const SyscallSet& sensitive() const { return sensitive_; }

  // Whether a call with this stack can be the first on it. A thread's outermost frame has no entry
  // to start from, so its position is checked only if `was_called`.
  bool MayBegin(CallStack stack, bool was_called);
  bool MayFollow(CallStack before, CallStack after);
  // Whether the outermost function can return with no further call.
  bool MayEnd(CallStack stack);

  // Whether a path can go on past the block's last instruction without a sensitive call.
  bool IsSilent(const Block& block);
  bool ReturnsSilently(BlockId start);

  // The digests of steps that have been allowed, so that a repeated one costs a single look-up.
  bool Remembers(uint64_t digest) const {
    return !steps_.empty() && steps_[SlotOf(digest)] == digest;
  }
  void Remember(uint64_t digest);

 private:
  // How far a frame can get, silently, from one block. The search goes only as far as a question
  // needs, and the next one takes it up from there.
  struct Stretch {
    Frontier frontier;
    std::set<std::pair<const Module*, LinkAddress>> sites;  // Calls and syscall instructions.
    bool is_open = false;  // It may end in a tail jump to any function.
  };

  static constexpr size_t kRememberedSteps = size_t{1} << 13;
  static size_t SlotOf(uint64_t digest) { return digest % kRememberedSteps; }

  std::optional<Node> FunctionAround(CodePoint site) const;
  bool StretchHas(BlockId start, CodePoint site);
  bool Reaches(BlockId start, CodePoint site);
  bool IsReachedFromEntry(CodePoint site);
  bool IsEdge(CodePoint call, CodePoint site);
  bool Descends(CodePoint call, CodePoint site);
  bool Leaves(CodePoint site, bool is_running);

  const Linkage& linkage_;
  const Edges& edges_;
  Paths& paths_;
  SyscallSet sensitive_;
  std::unordered_map<BlockId, Stretch> stretches_;
  std::unordered_map<BlockId, bool> silent_returns_;
  std::map<std::pair<const code::Transfer*, Node>, bool> known_edges_;
  unsigned depth_ = 0;
  std::vector<uint64_t> steps_;
};

}  // namespace bastion::graph
