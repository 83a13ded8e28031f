// The origin context: the call comes from a syscall instruction that can make it.
#pragma once

#include "monitor/bpf.h"
#include "monitor/snapshot.h"

namespace bastion::monitor {

Verdict CheckOrigin(const Snapshot& snapshot);

// Lets each of `calls` through from the instructions that can make it in this address space, and
// hands all else to the monitor.
BpfProgram BuildOriginFilter(const Layout& layout, const SyscallSet& calls);

}  // namespace bastion::monitor
