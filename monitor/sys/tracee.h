// The ptrace requests that the monitor makes of one stopped thread.
#pragma once

#include <linux/ptrace.h>
#include <sys/types.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "metadata/base/address.h"
#include "monitor/sys/syscall.h"

namespace bastion::monitor {

// What waitpid said of one thread.
struct WaitEvent {
  pid_t tid;
  int status;

  bool ended() const { return !WIFSTOPPED(status); }
  int ptrace_event() const { return status >> 16; }
  int signal() const { return WSTOPSIG(status); }
  bool at_syscall() const { return signal() == (SIGTRAP | 0x80); }
  bool in_group_stop() const { return ptrace_event() == PTRACE_EVENT_STOP && signal() != SIGTRAP; }
};

// The thread was killed while the monitor was dealing with it. Its death is reported as usual.
struct TraceeGone : std::exception {};

// Each request throws TraceeGone, or Error for any other failure.
class Tracee {
 public:
  explicit Tracee(pid_t tid) : tid_(tid) {}

  pid_t tid() const { return tid_; }
  std::string ProcPath(std::string_view entry) const;

  void Seize() const;
  void Detach() const { Resume(PTRACE_DETACH, 0); }
  void ConfirmStopped() const { EventMessage(); }
  Registers GetRegisters() const { return Ask<Registers>(PTRACE_GETREGS); }
  void SetRegisters(const Registers& registers) const { Request(PTRACE_SETREGS, 0, &registers); }
  // Only for a thread that has a shadow stack. For any other, many kernels log a warning, or panic.
  ProcessAddress ShadowStackPointer() const;
  uint64_t EventMessage() const { return Ask<uint64_t>(PTRACE_GETEVENTMSG); }
  siginfo_t SignalInfo() const { return Ask<siginfo_t>(PTRACE_GETSIGINFO); }
  ptrace_syscall_info SyscallInfo() const {
    return Ask<ptrace_syscall_info>(PTRACE_GET_SYSCALL_INFO);
  }
  uint64_t GetSignalMask() const { return Ask<uint64_t>(PTRACE_GETSIGMASK); }
  void SetSignalMask(uint64_t mask) const { Request(PTRACE_SETSIGMASK, sizeof mask, &mask); }

  void Continue(int signal = 0) const { Resume(PTRACE_CONT, signal); }
  void ContinueToSyscall(int signal = 0) const { Resume(PTRACE_SYSCALL, signal); }
  void Step() const { Resume(PTRACE_SINGLESTEP, 0); }  // Runs one instruction.
  void Listen() const { Request(PTRACE_LISTEN, 0, nullptr); }
  void Interrupt() const { Request(PTRACE_INTERRUPT, 0, nullptr); }
  void TryInterrupt() const;  // Does nothing if the thread has gone.

  // These return false if the memory is out of reach.
  bool Peek(uint64_t address, uint64_t& word) const;
  bool Poke(uint64_t address, uint64_t word) const;

 private:
  void Request(int request, uint64_t address, const void* data) const;
  void Resume(int request, int signal) const;
  // Some requests take the size of their answer in place of an address, and the rest ignore it.
  template <typename Answer>
  Answer Ask(int request) const {
    Answer answer{};
    Request(request, sizeof answer, &answer);
    return answer;
  }

  pid_t tid_;
};

}  // namespace bastion::monitor
