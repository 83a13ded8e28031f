// What the monitor knows of one address space. Threads share it; fork copies it; exec replaces it.
#pragma once

#include <map>
#include <memory>

#include "monitor/contexts/flow_history.h"
#include "monitor/contexts/shadow_table.h"
#include "monitor/process/readonly_area.h"
#include "monitor/stack/layout.h"
#include "monitor/stack/stack_history.h"
#include "monitor/sys/process_memory.h"
#include "monitor/sys/range_set.h"

namespace bastion::monitor {

struct Gate;

struct AddressSpace {
  bool is_protected = false;  // It runs a program that has a policy.
  Layout layout;
  StackHistory history;
  TableLocation table;
  RangeSet table_memory;
  ReadOnlyArea readonly_area;

  ProcessMemory memory;
  // The threads that can run in it. The child of a vfork stands in for its parent.
  unsigned sharers = 0;
  FlowHistory flow;
  std::shared_ptr<Gate> gate;             // Shared with forked copies until one of them changes it.
  std::map<int, uint64_t> stops_at_gate;  // By call, since this process began.
  uint64_t epoch = 0;                     // Counts the stops that may outdate a known verdict.

  std::shared_ptr<AddressSpace> Fork() const {
    auto copy = std::make_shared<AddressSpace>(
        AddressSpace{is_protected, layout, history, table, table_memory, readonly_area});
    copy->flow = flow;
    copy->gate = gate;
    copy->history.ForgetRoots();
    copy->readonly_area.ReleaseAll();
    return copy;
  }
};

}  // namespace bastion::monitor
