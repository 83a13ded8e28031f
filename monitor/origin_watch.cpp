#include "monitor/origin_watch.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "monitor/filter.h"
#include "monitor/judge.h"
#include "monitor/origin.h"

namespace bastion::monitor {
namespace {

// The loader makes relocated data read-only after it has mapped the last library.
bool HasLoadedLibraries(const Module* origin, const Syscall& call) {
  return origin == nullptr || origin->kind() != ModuleKind::kLoader ||
         (call.number == SYS_mprotect && call.IntAt(2) == PROT_READ);
}

bool AddFilter(AddressSpace& space, const Injector& injector, const BpfProgram& filter) {
  const uint64_t scratch = ScratchSpace(injector.registers(), EncodeFilter(filter, 0).size());
  return space.memory.Write(ProcessAddress(scratch), EncodeFilter(filter, scratch)) &&
         injector.Run({SYS_seccomp, {SECCOMP_SET_MODE_FILTER, kFilterFlags, scratch}}) == 0;
}

}  // namespace

void RestartOriginWatch(const Session& session, Process& process) {
  process.steps_for_origin = session.options.contexts.origin && process.unchecked.any() &&
                             process.origin_filter != OriginFilter::kStopsEveryCall;
  process.awaits_origin_filter = session.options.contexts.origin && process.unchecked.any();
}

bool CheckOriginAlone(Session& session, Task& task, const Registers& registers) {
  AddressSpace& space = *task.space;
  const Syscall call = Syscall::In(registers);
  UnwindForCheck(session, task, registers);
  ShadowTable shadow(session.memory, space.table);
  Verdict verdict = CheckOrigin({call, session.stack, space.layout, session.memory, shadow});
  return verdict.passed() || session.Settle(task, "origin", SyscallName(call.number),
                                            std::move(verdict), &session.stack);
}

bool CheckOriginAtEntry(Session& session, Task& task, const ptrace_syscall_info& info) {
  if (!task.space->is_protected) {
    task.process->steps_for_origin = false;
    return true;
  }
  // The others go on to a seccomp stop.
  if (info.arch != AUDIT_ARCH_X86_64 || info.entry.nr >= kSyscallLimit ||
      !task.process->unchecked[info.entry.nr]) {
    return true;
  }
  ++session.reporter.counts().stops;
  session.memory.Begin(task.space->memory.Through(task.tracee));
  return CheckOriginAlone(session, task, task.tracee.GetRegisters());
}

void OfferOriginFilter(Session& session, Task& task, const Module* origin,
                       const Injector& injector) {
  Process& process = *task.process;
  AddressSpace& space = *task.space;
  if (!process.awaits_origin_filter ||
      !HasLoadedLibraries(origin, Syscall::In(injector.registers()))) {
    return;
  }
  process.awaits_origin_filter = false;
  if (space.layout.stale()) session.RefreshGraph(task);

  // The filter of an earlier program allows addresses that now mean something else.
  const bool is_first = process.origin_filter == OriginFilter::kNone;
  if (process.steps_for_origin && space.sharers == 1 &&
      AddFilter(space, injector,
                BuildOriginFilter(space.layout, is_first ? process.unchecked : SyscallSet()))) {
    process.steps_for_origin = false;
    process.origin_filter = is_first ? OriginFilter::kByAddress : OriginFilter::kStopsEveryCall;
    if (is_first) return;
  }
  const char* why = is_first ? "it may not install a filter"
                             : "its filter holds the addresses of the program before exec";
  session.reporter.Note("origin-by-stops", process.pid,
                        {{"program", process.name},
                         {"reason", std::string("every call stops at the monitor: ") + why}});
}

}  // namespace bastion::monitor
