// What the monitor has seen of the stacks in one address space: where they begin, and the signals
// that were delivered on them. The stacks themselves are the attacker's to write; this is not.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "monitor/range_set.h"
#include "monitor/unwind_rule.h"

namespace bastion::monitor {

class StackHistory {
 public:
  // A root is the stack pointer with which a thread started.
  void AddRoot(ProcessAddress root) { roots_.insert(root); }
  void RemoveRoot(ProcessAddress root);
  void ForgetRoots() { roots_.clear(); }
  // Whether the first frame of a thread may have this stack pointer.
  bool IsAtRoot(ProcessAddress sp) const;
  bool IsRoot(ProcessAddress sp) const { return roots_.contains(sp); }

  void AddAlternateStack(ProcessRange stack) { alternate_stacks_.Add(stack); }
  void AddDelivery(const Registers& interrupted);

  // The registers that were interrupted by the signal whose frame lies at `frame` and holds this
  // stack pointer and program counter; null if the monitor delivered no such signal. A handler may
  // have changed one of the two.
  const FrameRegisters* FindDelivery(ProcessAddress frame, ProcessAddress sp,
                                     ProcessAddress pc) const;

 private:
  struct Delivery {
    FrameRegisters registers;
    uint64_t serial;
  };

  std::multiset<ProcessAddress> roots_;
  RangeSet alternate_stacks_;
  // By stack pointer. Handlers return without a stop, but a later signal at the same depth shows
  // that the earlier one is over.
  std::map<ProcessAddress, Delivery> deliveries_;
  uint64_t serial_ = 0;
};

}  // namespace bastion::monitor
