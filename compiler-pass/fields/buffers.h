// The memory of a large program that has no name where it is read: strings, socket addresses and
// vectors. It is found by following the pointer back to where the memory begins, and is watched
// from there on. A source that is missed goes unprotected, but can do no harm.
#pragma once

#include "compiler-pass/arguments/tracking.h"
#include "compiler-pass/fields/cells.h"

namespace bastion {

// What may be watched.
struct Origins {
  llvm::SetVector<llvm::CallBase*> blocks;                                 // Allocations.
  llvm::SetVector<Holder, std::vector<Holder>, std::set<Holder>> holders;  // Variables and fields.
  bool arguments = false;                                                  // main's.
  bool environment = false;
  std::set<llvm::StringRef> records;  // What getpwnam and its like return.

  bool has_blocks() const {
    return !blocks.empty() || arguments || environment || !records.empty();
  }
  bool empty() const { return !has_blocks() && holders.empty(); }
  size_t size() const { return blocks.size() + holders.size(); }
  void Add(const Origins& other);
};

struct Trace {
  Origins origins;
  bool has_constant = false;
  std::string gap;  // Where else the pointer may point, in words.
  const llvm::Value* gap_where = nullptr;
  // The pointers on the way, and the slots that they rested in.
  llvm::SetVector<llvm::Value*> values;
  llvm::SetVector<Slot, std::vector<Slot>, std::set<Slot>> slots;
};

// The origin of what is in the memory of a trace, in words.
std::string DescribeWatched(const Trace& trace);

class Buffers {
 public:
  Buffers(TypedCalls& calls, Spots& spots, Cells& cells)
      : calls_(calls), spots_(spots), cells_(cells) {}

  // None if it would take more than `limit` steps.
  std::optional<Trace> Follow(const Pointee& pointee, size_t limit);

  // Watches the origins, and the buffers that they are copied from. Returns the other writes to
  // them.
  std::vector<const FieldWrite*> Watch(const Trace& trace,
                                       llvm::function_ref<bool(const Origins&)> is_affordable);
  const Origins& watched() const { return watched_; }

  // The operands whose product is the size of the block that a call returns; none if it is no
  // allocation. An empty list stands for a string.
  std::optional<llvm::SmallVector<unsigned, 2>> SizeOperands(const llvm::CallBase& call);

 private:
  // The calls through which a function was entered, so that it is left through the same.
  using Frames = std::vector<llvm::CallBase*>;
  using Pointer = std::pair<llvm::Value*, Frames>;
  static constexpr size_t kMostFrames = 3;
  class Follower;

  std::optional<Trace> FollowFrom(const Pointer& pointer, size_t limit);
  std::vector<std::pair<const FieldWrite*, Frames>> WritesInto(const Trace& trace,
                                                               std::vector<llvm::Value*>* loaded);
  std::optional<unsigned> SizeParameter(const llvm::Function& function);

  TypedCalls& calls_;
  Spots& spots_;
  Cells& cells_;
  Origins watched_;
  llvm::DenseMap<const llvm::Function*, std::optional<unsigned>> size_parameters_;
  std::set<Pointer> sources_tried_;
};

}  // namespace bastion
