// A system call as a thread made it.
#pragma once

#include <sys/syscall.h>
#include <sys/user.h>

#include <array>
#include <cstdint>

namespace bastion::monitor {

using Registers = user_regs_struct;

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint64_t kSyscallInstructionSize = 2;

// The registers that hold a call's arguments, in order.
inline constexpr std::array kArgumentRegisters{&Registers::rdi, &Registers::rsi, &Registers::rdx,
                                               &Registers::r10, &Registers::r8,  &Registers::r9};

struct Syscall {
  int number = -1;
  std::array<uint64_t, 6> arguments{};

  static Syscall In(const Registers& registers) {
    Syscall call{static_cast<int>(registers.orig_rax)};
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      call.arguments[i] = registers.*kArgumentRegisters[i];
    }
    return call;
  }

  void PutArgumentsIn(Registers& registers) const {
    for (size_t i = 0; i < arguments.size(); ++i) registers.*kArgumentRegisters[i] = arguments[i];
  }

  // The kernel ignores the upper half of a register that holds an int.
  uint32_t IntAt(size_t position) const { return static_cast<uint32_t>(arguments[position]); }
};

constexpr bool MakesChild(int number) {
  return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

constexpr bool RunsProgram(int number) { return number == SYS_execve || number == SYS_execveat; }

constexpr bool IsErrorResult(int64_t result) { return result < 0 && result > -4096; }
constexpr uint64_t WholeWords(uint64_t size) { return (size + 7) & ~uint64_t{7}; }
constexpr uint64_t WholePages(uint64_t size) { return (size + kPageSize - 1) & ~(kPageSize - 1); }

// Where a stopped thread's stack has room for `size` bytes, clear of its red zone.
constexpr uint64_t ScratchSpace(const Registers& registers, uint64_t size) {
  return (registers.rsp - 128 - size) & ~uint64_t{15};
}

}  // namespace bastion::monitor
