#include "monitor/seccomp/filter.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "metadata/base/file.h"
#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

using Conditions = std::vector<scmp_arg_cmp>;  // All must hold.
using Rules = std::vector<Conditions>;         // One must hold.

// An address with this bit lies above the table's window.
constexpr uint64_t kAbove = SHADOW_WINDOW_START * 2;

scmp_arg_cmp Masked(unsigned position, uint64_t mask, uint64_t value) {
  return {position, SCMP_CMP_MASKED_EQ, mask, value};
}

// The kernel reads an int, so the first argument must differ from both values in its low half,
// whatever is above it. One comparison cannot say that; one for each low bit that they share can.
Rules IntIsNeither(uint32_t first, uint32_t second) {
  Rules rules;
  for (uint32_t bit = 1; bit <= UINT16_MAX; bit <<= 1) {
    if (((first ^ second) & bit) == 0) rules.push_back({Masked(0, bit, ~first & bit)});
  }
  return rules;
}

// For a call that takes an address and a length: when it cannot reach the table's window. These are
// masks because libseccomp 2.5 merges two ordered 64-bit comparisons of one argument wrongly.
Rules ClearOfTheWindow(const Conditions& also) {
  constexpr uint64_t kQuarter = SHADOW_WINDOW_START / 4;
  static_assert(std::has_single_bit(kQuarter) && SHADOW_WINDOW_END <= kAbove);
  const scmp_arg_cmp is_short = Masked(1, ~(kQuarter - 1), 0);
  Rules rules{{Masked(0, kAbove, kAbove)},
              {Masked(0, ~((2 * kQuarter) - 1), 0), is_short},
              {Masked(0, ~(kQuarter - 1), 2 * kQuarter), is_short}};
  for (Conditions& rule : rules) rule.insert(rule.end(), also.begin(), also.end());
  return rules;
}

// When a guarded call may run without a stop; nothing for a call that is not guarded.
std::optional<Rules> GuardExemptions(int number, const FilterSettings& settings) {
  switch (number) {
    case SYS_munmap:
    case SYS_madvise:
      return ClearOfTheWindow({});
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return ClearOfTheWindow({Masked(2, PROT_EXEC, 0)});
    case SYS_prctl:
      return IntIsNeither(PR_SET_SECCOMP, PR_SET_SECCOMP);
    case SYS_arch_prctl:  // kArchShadowStackEnable has every bit that these two share, and stops
                          // too.
      return IntIsNeither(ARCH_SET_GS, kArchShadowStackDisable);
    case SYS_personality:
      return Rules{{Masked(0, READ_IMPLIES_EXEC, 0)}};
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:  // With this flag a send connects, so a rule for connect must see it.
      if (!settings.ruled[number]) return std::nullopt;
      return Rules{{Masked(number == SYS_sendmsg ? 2 : 3, MSG_FASTOPEN, 0)}};
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register:
      return settings.allow_io_uring ? std::nullopt : std::optional(Rules());
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
    case SYS_mremap:
    case SYS_pkey_free:
    case SYS_process_madvise:
    case SYS_process_vm_writev:
    case SYS_ptrace:
    case SYS_rt_sigtimedwait:
    case SYS_seccomp:
    case SYS_shmat:
    case SYS_sigaltstack:
      return Rules();
    default:
      return std::nullopt;
  }
}

void Check(int result) {
  if (result < 0) {
    throw Failure(std::string("cannot build the seccomp filter: ") + std::strerror(-result));
  }
}

// The filter is exported through a pipe, since RLIMIT_FSIZE could cut a file short.
BpfProgram Export(scmp_filter_ctx context) {
  const Pipe pipe(O_NONBLOCK);
  Check(seccomp_export_bpf(context, pipe.writer.get()));
  BpfProgram program(BPF_MAXINSNS);
  const ssize_t size =
      read(pipe.reader.get(), program.data(), program.size() * sizeof(sock_filter));
  Check(size > 0 ? 0 : -EIO);
  program.resize(size / sizeof(sock_filter));
  return program;
}

}  // namespace

int NativeNumberOf32Bit(int number) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86, number), &std::free);
  return name ? SyscallNumber(name.get()).value_or(-1) : -1;
}

std::vector<TokenLimit> TokenLimits(int number) {
  switch (number) {
    case SYS_sendto:
    case SYS_recvfrom:  // Without a peer, the kernel ignores the peer's length.
      return {{4, UINT64_MAX, 0}};
    case SYS_open:
      return {{0, -kGateCopiesSize, kGateCopiesStart, true}};
    case SYS_openat:
    case SYS_connect:
      return {{1, -kGateCopiesSize, kGateCopiesStart, true}};
    case SYS_mmap:  // Without a file, the kernel ignores the offset.
      return {{0, UINT64_MAX, 0},
              {2, PROT_EXEC, 0},
              {3, MAP_ANONYMOUS | MAP_FIXED | MAP_HUGETLB, MAP_ANONYMOUS}};
    case SYS_mprotect:
      return {{0, kAbove, kAbove}, {2, PROT_EXEC, 0}};
    default:
      return {};
  }
}

SyscallSet GuardedCalls(const FilterSettings& settings) {
  SyscallSet calls;
  for (int number = 0; number < kSyscallLimit; ++number) {
    calls[number] = GuardExemptions(number, settings).has_value();
  }
  return calls;
}

// libseccomp tests a call's number before any argument, so the kernel can cache a plain ALLOW.
BpfProgram BuildFilter(const SyscallSet& unchecked, const FilterSettings& settings) {
  const std::unique_ptr<void, decltype(&seccomp_release)> context(seccomp_init(SCMP_ACT_TRACE(0)),
                                                                  &seccomp_release);
  Check(context ? seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRACE(0))
                : -ENOSYS);
  // The kernel runs the filter at each call that it cannot cache, so the numbers form a search
  // tree.
  Check(seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
  for (int number = 0; number < kSyscallLimit; ++number) {
    if (!unchecked[number]) continue;
    for (const Conditions& rule : GuardExemptions(number, settings).value_or(Rules(1))) {
      Check(seccomp_rule_add_exact_array(context.get(), SCMP_ACT_ALLOW, number, rule.size(),
                                         rule.data()));
    }
  }
  for (const auto& [number, token] : settings.fast_tokens) {
    Conditions rule{{kTokenArgument, SCMP_CMP_EQ, token, 0}};
    for (const TokenLimit& limit : TokenLimits(number)) {
      rule.push_back(Masked(limit.position, limit.mask, limit.value));
    }
    Check(seccomp_rule_add_exact_array(context.get(), SCMP_ACT_ALLOW, number, rule.size(),
                                       rule.data()));
  }
  return Export(context.get());
}

}  // namespace bastion::monitor
