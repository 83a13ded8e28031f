// Gives each tracked cell its class, and each access the selector for the classes that it may meet.
#pragma once

#include "compiler-pass/analysis/slice.h"

namespace bastion {

class Classes {
 public:
  Classes(Memory& memory, const Slice& slice, bool blocks_are_mallocs);

  uint8_t Of(CellId id) const { return classes_.lookup(id); }  // 0 if it is not tracked.
  Tracking TrackingOf(CellId id) const { return slice_.cells.lookup(id); }
  // The class of a value that is kept across calls. Those that serve the same arguments share one.
  uint8_t OfKept(const std::vector<unsigned>& arguments);

  // Both are 0 if the access can meet no entry.
  uint64_t ForRead(const Targets& targets, bool is_text) const;
  uint64_t ForWrite(const Targets& targets, bool may_hit_escaped, bool is_text) const;
  // Whether every byte there is sure to have an entry.
  bool AreAllPresent(const Targets& targets) const;

 private:
  Memory& memory_;
  const Slice& slice_;
  llvm::DenseMap<CellId, uint8_t> classes_;
  // For a field: the classes of the buffers that it may lie in, whose entries serve for it too.
  llvm::DenseMap<CellId, llvm::SmallVector<uint8_t>> beneath_;
  std::map<std::vector<unsigned>, uint8_t> kept_;
};

}  // namespace bastion
