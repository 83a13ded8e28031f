#include "monitor/trace/origin_coverage.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstring>
#include <utility>

#include "monitor/contexts/origin.h"
#include "monitor/seccomp/origin_filter.h"
#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

// The loader makes relocated data read-only after it has mapped the last library. It has no cause
// to start a thread or a program, which a later filter would come too late for.
bool IsStillLoading(const Stop& stop) {
  const Module* caller = stop.calling_module();
  const Syscall& call = stop.call;
  return caller != nullptr && caller->kind() == ModuleKind::kLoader &&
         !(call.number == SYS_mprotect && call.IntAt(2) == PROT_READ) && !MakesChild(call.number) &&
         !RunsProgram(call.number);
}

// Falls back on no_new_privs for a setuid program, which has lost the launcher's CAP_SYS_ADMIN.
int64_t AddFirstFilter(const Injector& injector, const BpfProgram& filter) {
  const int64_t result = injector.AddFilter(filter);
  const bool may_retry =
      result == -EACCES && injector.Run({SYS_prctl, {PR_SET_NO_NEW_PRIVS, 1}}) == 0;
  return may_retry ? injector.AddFilter(filter) : result;
}

BpfProgram StopEveryCall() { return {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE)}; }

void NoteStops(Session& session, const Process& process, const std::string& why) {
  session.reporter.Note(
      "origin-by-stops", process.pid,
      {{"program", process.name}, {"reason", "every call stops at the monitor: " + why}});
}

}  // namespace

bool DefersFilter(const Options& options, const SyscallSet& unchecked) {
  return options.contexts.origin && unchecked.any();
}

void RestartOriginCoverage(const Session& session, Process& process) {
  if (!DefersFilter(session.options, process.unchecked)) return;
  process.owes_origin_note = session.launched;
  if (!session.launched) process.origin_coverage = OriginCoverage::kAwaitingFilter;
  if (process.origin_coverage == OriginCoverage::kByAddress) {
    process.origin_coverage = OriginCoverage::kAtEntries;
  }
}

bool TryInstallOriginFilter(const Stop& stop) {
  if (IsStillLoading(stop)) return false;
  Session& session = stop.session;
  const Layout& layout = stop.space.layout;
  if (layout.stale()) session.RefreshGraph(stop.task);

  Process& process = *stop.task.process;
  const Injector& injector = stop.injector;
  const int64_t result =
      AddFirstFilter(injector, BuildOriginFilter(layout, process.unchecked, session.filter));
  // The filter may be too long: the kernel limits all filters together, and this one is passed on
  // the thread's stack.
  if (result != 0 && AddFirstFilter(injector, StopEveryCall()) != 0) {
    throw Failure(std::string("cannot install the seccomp filter: ") + std::strerror(-result));
  }
  process.origin_coverage = result == 0 ? OriginCoverage::kByAddress : OriginCoverage::kByStops;
  if (result != 0) NoteStops(session, process, "there is no room for a filter of addresses");
  return true;
}

bool CheckOriginAtEntry(Stop& stop) {
  ++stop.session.reporter.counts().stops;
  const Snapshot snapshot = stop.SnapshotWith(stop.UnwoundStack());
  const Verdict verdict = CheckOrigin(snapshot);
  stop.memory.RevisePlan();
  return verdict.passed() ||
         !stop.session.enforcer.Enforce(stop.task, SyscallName(stop.call.number),
                                        {"origin", verdict}, &snapshot.stack);
}

CallAction RetireStaleOriginFilter(CallStop& stop) {
  Process& process = *stop.task.process;
  if (!std::exchange(process.owes_origin_note, false)) return {};
  if (process.origin_coverage == OriginCoverage::kAtEntries && stop.space.sharers == 1 &&
      stop.injector.AddFilter(StopEveryCall()) == 0) {
    process.origin_coverage = OriginCoverage::kByStops;
  }
  NoteStops(stop.session, process, "its filter was made for the program before exec");
  return {};
}

}  // namespace bastion::monitor
