#include "monitor/trace/guards.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "monitor/fast_path/fast_path.h"
#include "monitor/seccomp/filter.h"
#include "monitor/seccomp/program_filters.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

CallAction Violation(std::string reason) {
  return CallAction::Report("guard", Verdict::Violation(std::move(reason)));
}

CallAction Refuse(int error, std::string reason) {
  return {.result = -error, .refusal = std::move(reason)};
}

CallAction GuardMonitorsMemory(const AddressSpace& space, ProcessRange range) {
  RangeSet changed;
  changed.Add(range);
  if (changed.Overlaps(space.readonly_area.range()))
    return Violation("it would change the copies of verified arguments");
  if (OverlapsGate(space, changed)) return Violation("it would change the gate of --fast");
  return {};
}

CallAction GuardRange(const AddressSpace& space, uint64_t address, uint64_t size) {
  const ProcessRange range{ProcessAddress(address), size};
  if (space.table_memory.Overlaps(range)) return Violation("it would change the shadow table");
  return GuardMonitorsMemory(space, range);
}

CallAction GuardRemap(const GuardedCall& guarded) {
  const auto& arguments = guarded.call.arguments;
  CallAction action = GuardRange(guarded.space, arguments[0], std::max<uint64_t>(arguments[1], 1));
  if (!action.findings.empty() || (arguments[3] & MREMAP_FIXED) == 0) return action;
  return GuardRange(guarded.space, arguments[4], arguments[2]);
}

// The ranges of process_madvise are in memory, where another thread could swap them. So only advice
// that is harmless for any range is allowed.
CallAction GuardProcessAdvice(const GuardedCall& guarded) {
  const uint32_t advice = guarded.call.IntAt(3);
  if (advice == MADV_COLD || advice == MADV_PAGEOUT || advice == MADV_WILLNEED) return {};
  return Refuse(EINVAL, "this advice could discard the shadow table");
}

CallAction GuardAttach(const GuardedCall& guarded) {
  const uint32_t flags = guarded.call.IntAt(2);
  if ((flags & SHM_EXEC) != 0)
    return Refuse(EACCES, "SHM_EXEC would make shared memory executable");
  if ((flags & SHM_REMAP) == 0) return {};
  // The segment's size is not in the call. None is as large as the table's whole range.
  const uint64_t address = guarded.call.arguments[1] & ~(kPageSize - 1);
  return GuardRange(guarded.space, address, SHADOW_MAX_SIZE);
}

CallAction GuardSegmentBase(const GuardedCall& guarded) {
  if (guarded.space.table.base.value() != 0) return Violation("it would move the shadow table");
  const ProcessAddress base(guarded.call.arguments[1]);
  if (guarded.caller == nullptr || guarded.caller->policy() == nullptr ||
      !guarded.space.table_memory.Contains(base)) {
    // A program with no compiled code has no table, and gs is its own.
    if (guarded.space.layout.program().facts() == nullptr) return {};
    return Violation("only the runtime may set gs, to the table that it has mapped");
  }
  const auto header = guarded.memory.Get<shadow_header>(base);
  if (header && header->magic == SHADOW_MAGIC && header->version == SHADOW_VERSION) return {};
  return Violation("the shadow table is of another version; rebuild the program");
}

CallAction GuardArchitecture(const GuardedCall& guarded) {
  const uint32_t request = guarded.call.IntAt(0);
  if (request == ARCH_SET_GS) return GuardSegmentBase(guarded);
  // The loader turns the shadow stack off for a library that is not marked for it.
  const bool from_loader =
      guarded.caller != nullptr && guarded.caller->kind() == ModuleKind::kLoader;
  if (request != kArchShadowStackDisable || from_loader) return {};
  return Refuse(EPERM, "it would turn the shadow stack off");
}

// A filter that does not test the architecture would also hand over calls of the 32-bit entry.
// Only the sensitive ones matter enough to refuse it for.
CallAction GuardOtherEntries(const BpfProgram& filter) {
  for (int number = 0; number < kSyscallLimit; ++number) {
    if (PossibleActions(filter, {number | __X32_SYSCALL_BIT}).contains(SECCOMP_RET_USER_NOTIF) ||
        (FindSensitiveCall(NativeNumberOf32Bit(number)) != nullptr &&
         PossibleActions(filter, {number, {}, {}, AUDIT_ARCH_I386})
             .contains(SECCOMP_RET_USER_NOTIF))) {
      return Refuse(EBUSY, "a seccomp listener would take 32-bit calls out of the monitor's sight");
    }
  }
  return {};
}

// A listener's verdict outranks the monitor's, so it may have only calls that never stop here.
CallAction GuardListener(const GuardedCall& guarded) {
  const Syscall& call = guarded.call;
  if (!InstallsListener(call)) return {};
  const auto filter = ReadFilter(guarded.memory, ProcessAddress(call.arguments[2]));
  if (!filter) return Refuse(call.arguments[2] == 0 ? EFAULT : EINVAL, "the filter is unreadable");
  for (int number = 0; number < kSyscallLimit; ++number) {
    if (!guarded.unseen[number] &&
        PossibleActions(*filter, {number}).contains(SECCOMP_RET_USER_NOTIF)) {
      return Refuse(EBUSY, "a seccomp listener would take " + SyscallName(number) +
                               " out of the monitor's sight");
    }
  }
  return guarded.space.is_protected ? GuardOtherEntries(*filter) : CallAction();
}

// Refuses a call whose target is the monitor. The kernel would refuse an unprivileged program too,
// but unreported. In a pid namespace of the program's own, the same number is some other process.
CallAction GuardMonitor(const GuardedCall& guarded, uint32_t target) {
  const auto depth = [](Tracee thread) {
    return std::ranges::count(StatusField(thread, "NSpid"), '\t');
  };
  const bool is_own_thread =
      access(("/proc/self/task/" + std::to_string(target)).c_str(), F_OK) == 0;
  if (!is_own_thread || depth(guarded.thread) != depth(Tracee(getpid()))) return {};
  return Refuse(EPERM, "it would take control of the monitor");
}

CallAction GuardProtected(const GuardedCall& guarded) {
  const Syscall& call = guarded.call;
  if (guarded.releases_table) {
    return GuardMonitorsMemory(guarded.space,
                               {ProcessAddress(call.arguments[0]), call.arguments[1]});
  }
  switch (call.number) {
    case SYS_mmap:
      if ((call.IntAt(3) & MAP_FIXED) == 0) return {};
      [[fallthrough]];
    case SYS_munmap:
    case SYS_madvise:
    case SYS_mprotect:
      return GuardRange(guarded.space, call.arguments[0], call.arguments[1]);
    case SYS_pkey_mprotect:
      if (LocksTable(call, guarded.space, guarded.caller)) return {};
      return GuardRange(guarded.space, call.arguments[0], call.arguments[1]);
    case SYS_pkey_free:  // The next pkey_alloc would give the program the table's key.
      if (guarded.space.table.key == 0 || call.IntAt(0) != guarded.space.table.key) return {};
      return Violation("it would unlock the shadow table");
    case SYS_mremap:
      return GuardRemap(guarded);
    case SYS_process_madvise:
      return GuardProcessAdvice(guarded);
    case SYS_ptrace:
      if (call.arguments[0] != PTRACE_ATTACH && call.arguments[0] != PTRACE_SEIZE) return {};
      return GuardMonitor(guarded, call.IntAt(1));
    case SYS_process_vm_writev:
      return GuardMonitor(guarded, call.IntAt(0));
    case SYS_shmat:
      return GuardAttach(guarded);
    case SYS_arch_prctl:
      return GuardArchitecture(guarded);
    case SYS_personality:
      if (call.IntAt(0) == kPersonalityQuery || (call.IntAt(0) & READ_IMPLIES_EXEC) == 0) return {};
      return Refuse(EPERM, "READ_IMPLIES_EXEC would make all new memory executable");
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register:
      if (guarded.allow_io_uring) return {};
      return Refuse(ENOSYS, "io_uring's operations cannot be checked; --allow-io-uring permits it");
    default:
      return {};
  }
}

}  // namespace

bool LocksTable(const Syscall& call, const AddressSpace& space, const Module* caller) {
  const ProcessRange range{ProcessAddress(call.arguments[0]), call.arguments[1]};
  const bool is_first = space.table.base.value() == 0 && space.table.key == 0;
  return call.number == SYS_pkey_mprotect && caller != nullptr && caller->policy() != nullptr &&
         call.IntAt(2) == (PROT_READ | PROT_WRITE) && call.IntAt(3) != 0 &&
         (is_first || call.IntAt(3) == space.table.key) && range.size < SHADOW_MAX_SIZE &&
         space.table_memory.Contains(range.start) && space.table_memory.Contains(range.end() - 1);
}

bool ReleasesTable(const Syscall& call, const AddressSpace& space, const Place* place) {
  const bool discards =
      call.number == SYS_munmap || (call.number == SYS_madvise && call.IntAt(2) == MADV_DONTNEED);
  if (!discards || place == nullptr || place->facts == nullptr || !place->follows_syscall)
    return false;
  const ProcessRange range{ProcessAddress(call.arguments[0]), call.arguments[1]};
  // The runtime of policy version 1 gives nothing back.
  return place->module().policy()->version() > 1 &&
         place->facts->symbol()->string_view().starts_with("__bastion_") &&
         range.size < SHADOW_MAX_SIZE && space.table_memory.Contains(range.start) &&
         space.table_memory.Contains(range.end() - 1);
}

bool InstallsFilter(const Syscall& call) {
  if (call.number == SYS_seccomp) return call.IntAt(0) == SECCOMP_SET_MODE_FILTER;
  return call.number == SYS_prctl && call.IntAt(0) == PR_SET_SECCOMP &&
         call.arguments[1] == SECCOMP_MODE_FILTER;
}

bool InstallsListener(const Syscall& call) {
  return call.number == SYS_seccomp && InstallsFilter(call) &&
         (call.IntAt(1) & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0;
}

bool GuardsEveryProcess(int number) {
  return MakesChild(number) || number == SYS_seccomp || number == SYS_prctl;
}

bool EntersStrictSeccomp(const Syscall& call) {
  if (call.number == SYS_seccomp) {
    return call.IntAt(0) == SECCOMP_SET_MODE_STRICT && call.IntAt(1) == 0 && call.arguments[2] == 0;
  }
  return call.number == SYS_prctl && call.IntAt(0) == PR_SET_SECCOMP &&
         call.arguments[1] == SECCOMP_MODE_STRICT;
}

CallAction Guard(const GuardedCall& guarded) {
  if (guarded.call.number == SYS_seccomp) return GuardListener(guarded);
  if (guarded.call.number == SYS_clone3) {
    // The flags are in memory. A caller that gets ENOSYS falls back on clone, where they are not.
    const auto flags = guarded.memory.Get<uint64_t>(ProcessAddress(guarded.call.arguments[0]));
    if (flags && (*flags & CLONE_UNTRACED) != 0) {
      return Refuse(ENOSYS, "CLONE_UNTRACED would hide the child from the monitor");
    }
  }
  return guarded.space.is_protected ? GuardProtected(guarded) : CallAction();
}

}  // namespace bastion::monitor
