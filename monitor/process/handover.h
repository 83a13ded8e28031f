// Passes a process from one tracing thread to another.
//
// The kernel has no request for that, so the first thread detaches and the second seizes. In
// between, the process spins on a jump to itself with its signals blocked. It thus runs none of
// its own code untraced, and neither it nor its parent sees a stop.
#pragma once

#include <optional>

#include "monitor/process/task.h"
#include "monitor/sys/waiter.h"

namespace bastion::monitor {

class Handover {
 public:
  // Detaches from a task that is at a seccomp stop or a PTRACE_EVENT_STOP; a call will be made
  // again. Nothing if the task has to stay. Throws TraceeGone.
  //
  // The process must have no other thread: one that ran exec would deadlock with Complete.
  static std::optional<Handover> Begin(Task& task, bool is_at_call);

  // For the other thread. Returns the task's next event, which may be its death.
  WaitEvent Complete(Waiter& waiter) const;

 private:
  Handover(Tracee tracee, ProcessAddress loop)
      : tracee_(tracee),
        loop_(loop),
        registers_(tracee.GetRegisters()),
        signal_mask_(tracee.GetSignalMask()) {}

  Tracee tracee_;
  ProcessAddress loop_;
  Registers registers_;
  uint64_t signal_mask_;
};

}  // namespace bastion::monitor
