// The seccomp filter: which calls run at once, and which stop for the monitor.
#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cstdint>
#include <map>
#include <vector>

#include "metadata/syscalls/syscall_names.h"
#include "monitor/sys/bpf.h"
#include "monitor/sys/cet.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion::monitor {

inline constexpr uint32_t kPersonalityQuery = 0xffffffff;
// Older kernels would otherwise slow every filtered thread with a speculation barrier.
inline constexpr uint32_t kFilterFlags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;

// What every filter of one run has in common.
struct FilterSettings {
  bool allow_io_uring = false;
  // The calls that a rule may apply to. A send that is not sensitive stops only with MSG_FASTOPEN.
  SyscallSet ruled;
  // With --fast, these calls run without a stop if they carry their tokens, which are secrets.
  SyscallSet fast_calls;
  std::map<int, uint64_t> fast_tokens;
};

// The monitor's copies of verified paths and addresses lie here, where the program cannot write.
// The table starts at least its own greatest size below the end of the window.
inline constexpr uint64_t kReadOnlyAreaSize = uint64_t{16} << 20;  // Holds the largest execve.
inline constexpr uint64_t kReadOnlyAreaStart = SHADOW_WINDOW_END - kReadOnlyAreaSize;
// The copies that the gate of --fast gives the kernel lie just below, in a mapping of their own.
inline constexpr uint64_t kGateCopiesSize = uint64_t{1} << 20;
inline constexpr uint64_t kGateCopiesStart = kReadOnlyAreaStart - kGateCopiesSize;

// A token travels in the sixth argument. Most calls have none, and the others ignore it within the
// limits below.
inline constexpr int kTokenArgument = 5;

struct TokenLimit {
  int position;
  uint64_t mask;
  uint64_t value;        // What the argument's bits under the mask must be.
  bool is_copy = false;  // The argument is a path or an address, which must be the monitor's copy.
};

// A token counts only if the call's arguments are within these, so even a leaked one cannot make
// memory executable, or give the kernel a path of the program's choice.
std::vector<TokenLimit> TokenLimits(int number);

// The x86-64 call that has the name of a call of the 32-bit entry; -1 if there is none.
int NativeNumberOf32Bit(int number);

// The calls that stop the thread even when they need no check, for some arguments or for all: they
// could undo the protection, or the monitor has to know of them.
SyscallSet GuardedCalls(const FilterSettings& settings);

// Lets `unchecked` through, except where guarded. All else goes to the monitor, the 32-bit and x32
// entries included. Throws Failure.
BpfProgram BuildFilter(const SyscallSet& unchecked, const FilterSettings& settings);

}  // namespace bastion::monitor
