#include "monitor/injector.h"

#include <cerrno>

namespace bastion::monitor {

int64_t Injector::Run(const Syscall& call) const {
  if (!filters_.Allow(call, registers_.rip)) return -EPERM;
  const uint64_t mask = tracee_.GetSignalMask();
  tracee_.SetSignalMask(~uint64_t{0});

  Registers registers = registers_;
  registers.orig_rax = call.number;
  call.PutArgumentsIn(registers);
  tracee_.SetRegisters(registers);
  tracee_.ContinueToSyscall();
  waiter_.NextOf(tracee_.tid());
  const auto result = static_cast<int64_t>(tracee_.GetRegisters().rax);

  registers = registers_;
  registers.rax = registers.orig_rax;
  registers.rip -= kSyscallInstructionSize;
  tracee_.SetRegisters(registers);
  tracee_.Continue();
  // SIGSTOP cannot be blocked. The thread runs through the stop, and reports it again afterwards.
  bool stopped = false;
  for (WaitEvent event = waiter_.NextOf(tracee_.tid());
       event.ptrace_event() != PTRACE_EVENT_SECCOMP; event = waiter_.NextOf(tracee_.tid())) {
    stopped |= event.in_group_stop();
    tracee_.Continue(event.ptrace_event() == 0 ? event.signal() : 0);
  }
  tracee_.SetSignalMask(mask);
  if (stopped) tracee_.Interrupt();
  return result;
}

}  // namespace bastion::monitor
