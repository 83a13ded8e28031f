// What the monitor knows of each traced thread and process.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metadata/syscalls/syscall_names.h"
#include "monitor/contexts/expected_exec.h"
#include "monitor/process/address_space.h"
#include "monitor/process/call_action.h"
#include "monitor/process/interrupted_wait.h"
#include "monitor/process/rule_state.h"
#include "monitor/seccomp/program_filters.h"
#include "monitor/sys/tracee.h"

namespace bastion::monitor {

class KnownVerdicts;
struct Helper;

// How the origin context comes to see the calls that would not otherwise stop.
enum class OriginCoverage : uint8_t {
  kNotNeeded,
  kAwaitingFilter,  // There is no filter yet, so the entry of every call is a stop.
  kByAddress,       // The filter knows where each call may come from.
  kAtEntries,       // It knows that for an earlier program, so the monitor looks at each entry.
  kByStops,         // A further filter hands every call to the monitor.
};

struct Process {
  pid_t pid = 0;
  std::string name;
  uint64_t serial = 0;  // Older processes have lower ones.
  std::weak_ptr<const Process> parent;
  bool ended = false;
  SyscallSet unchecked;  // What the monitor's filters let through, guards aside.
  ProgramFilters program_filters;
  RuleState rules;
  SyscallSet hidden;  // What other filters may answer without a stop.

  OriginCoverage origin_coverage = OriginCoverage::kNotNeeded;
  bool owes_origin_note = false;  // Its present program has yet to be reported as origin-by-stops.
};

// A call that is making a child, with all that the child inherits.
struct CloneCall {
  uint64_t flags;           // CLONE_*
  Registers registers;      // As the program made the call.
  bool arguments_replaced;  // The child must get the original ones back in its registers.
  std::shared_ptr<Process> process;
  std::shared_ptr<AddressSpace> space;
  ProcessAddress root;
  std::shared_ptr<const ExpectedExec> expected_exec;
  std::optional<ProcessAddress> generated_caller;  // Where a forking stack ends in generated code.
  bool has_shadow_stack = false;
  FlowState flow;  // Of the parent's stack, whose own record ends if the parent dies first.
};

// A call that the monitor has to come back to.
struct PendingCall {
  std::optional<Syscall> original;  // If the kernel was given other arguments.
  std::optional<ProcessAddress>
      copies;  // Where the copies of its arguments lie in the read-only area.
  std::vector<OnSuccess> on_success;
  // Set if the thread need not stop at the return: the address after its syscall instruction, and
  // what the kernel was given. The call then ends with the thread's next stop of any kind.
  std::optional<std::pair<uint64_t, Syscall>> unawaited;
};

// One thread.
struct Task {
  Tracee tracee;
  std::shared_ptr<Process> process;
  std::shared_ptr<AddressSpace> space;
  ProcessAddress root;                // The stack pointer with which the thread started.
  bool stands_in_for_parent = false;  // It is the child of a vfork, in its parent's memory.
  bool strict_seccomp = false;        // The monitor emulates SECCOMP_MODE_STRICT for it.
  bool has_shadow_stack = false;      // The kernel has given it CET's shadow stack.
  bool takes_signal = false;  // It is in sigwait, which receives a signal with no stop for it.
  std::shared_ptr<const ExpectedExec> expected_exec;

  std::unique_ptr<CloneCall> created_by;  // Until its first stop.
  std::unique_ptr<CloneCall> cloning;     // While it is making a child.
  std::optional<PendingCall> pending;
  InterruptedWait wait;
  ProcessRange alternate_stack;
  std::optional<FlowHistory> borrowed_flow;  // While it stands in for its parent.

  std::shared_ptr<KnownVerdicts> verdicts;  // Null until its first check.
  Helper* helper = nullptr;                 // Null if the main thread traces it.
  uint32_t stops = 0;                       // At calls. They are timed in rounds.
  std::chrono::steady_clock::time_point round_began;

  FlowHistory& flow() { return borrowed_flow ? *borrowed_flow : space->flow; }

  bool steps_for_origin() const {
    return space->is_protected && (process->origin_coverage == OriginCoverage::kAwaitingFilter ||
                                   process->origin_coverage == OriginCoverage::kAtEntries);
  }

  // The thread stops at the entry and exit of its calls only while something needs that.
  bool is_stepping() const {
    return (pending && !pending->unawaited) || cloning || takes_signal || strict_seccomp ||
           wait.following() || steps_for_origin();
  }

  void Resume(int signal = 0) const {
    is_stepping() ? tracee.ContinueToSyscall(signal) : tracee.Continue(signal);
  }

  void EndPendingCall() {
    if (pending && pending->copies) space->readonly_area.Release(*pending->copies);
    pending.reset();
  }
};

}  // namespace bastion::monitor
