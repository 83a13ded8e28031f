// What happens when a thread stops at a system call, and when that call returns.
//
// The call goes through a sequence of stages. Each reads the stop and returns a CallAction, which
// call_stop.cpp carries out. No stage reports a finding, kills the thread or resumes it by itself.
#pragma once

#include <memory>

#include "monitor/process/call_action.h"
#include "monitor/trace/stop.h"

namespace bastion::monitor {

// A stop at a system call, with what its stages have learned so far.
struct CallStop : Stop {
  using Stop::Stop;

  Syscall native = call;  // For the 32-bit and x32 entries, the x86-64 call of the same name.
  Syscall given = call;   // What the kernel will get.
  bool readable = true;   // The monitor may read the process's memory.
  bool exposed = false;   // Another thread could still change an argument that was verified.
  std::shared_ptr<const ExpectedExec> expected_exec;  // For the child that the call makes.
  UniqueFd library;                                   // The file that the loader is about to map.
  PendingCall pending;
  // If the verdict may be worth keeping, what the arguments context has compared.
  std::optional<std::vector<ComparedArgument>> compared;
};

// Runs the stages, and resumes or kills the thread. False if the thread stays stopped instead: it
// needs one of the module cache's jobs, or the main tracing thread.
[[nodiscard]] bool OnCall(Session& session, Task& task, StopBuffers& buffers);

// For a helper, at a seccomp stop of its task: resumes the task if one of its known verdicts holds,
// and says whether the stop is over. It needs no lock.
bool RepeatVerdict(Session& session, Task& task, StopBuffers& buffers);

// At the exit of a call that has a PendingCall, or at the next stop after one that is unawaited.
void OnReturn(Task& task);

}  // namespace bastion::monitor
