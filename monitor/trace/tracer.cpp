#include "monitor/trace/tracer.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "monitor/fast_path/fast_path.h"
#include "monitor/sys/exit_status.h"
#include "monitor/trace/call_stop.h"
#include "monitor/trace/exec_stop.h"
#include "monitor/trace/origin_coverage.h"
#include "monitor/trace/return_probes.h"
#include "monitor/trace/shadow_stack.h"

namespace bastion::monitor {
namespace {

bool IsAllowedInStrictSeccomp(const ptrace_syscall_info& info) {
  const uint64_t number = info.entry.nr;
  return info.arch == AUDIT_ARCH_X86_64 && (number == SYS_read || number == SYS_write ||
                                            number == SYS_exit || number == SYS_rt_sigreturn);
}

bool RunsWithoutSeccompStop(const Process& process, const ptrace_syscall_info& info) {
  return info.arch == AUDIT_ARCH_X86_64 && info.entry.nr < kSyscallLimit &&
         process.unchecked[info.entry.nr];
}

bool FaultedOnLockedTable(const Task& task) {
  if (task.space->table.key == 0) return false;
  const siginfo_t fault = task.tracee.SignalInfo();
  return fault.si_code == SEGV_PKUERR && task.space->table_memory.Contains(ProcessAddress(
                                             reinterpret_cast<uint64_t>(fault.si_addr)));
}

}  // namespace

Tracer::Tracer(Session& session, pid_t first, Callbacks callbacks)
    : session_(session), relay_(session.tasks), first_(first), callbacks_(std::move(callbacks)) {
  session.modules.jobs().SetWaiter(&session.waiter);
  if (session.options.same_pid) {
    session.tasks.FreezeInsteadOfKilling(first);
    session.waiter.HoldDeathOf(first);
  } else {
    SignalRelay::Start(session.waiter);
  }
}

Tracer::~Tracer() { session_.modules.jobs().SetWaiter(nullptr); }

int Tracer::Status() const {
  return session_.enforcer.exit_status().value_or(first_status_.value_or(kStatusFailure));
}

[[gnu::hot]] int Tracer::Run() {
  if (session_.options.contexts.flow && HasOuterFilter()) {
    session_.reporter.Note("outer-filter", first_,
                           {{"reason",
                             "the monitor runs under a seccomp filter that may answer any "
                             "call unseen, so the flow context lets calls be skipped"}});
  }
  std::unique_lock lock(helpers_.lock());
  while (!session_.waiter.finished()) {
    const size_t tracees = session_.tasks.size();
    lock.unlock();
    const std::optional<WaitEvent> event = session_.waiter.Next(tracees);
    lock.lock();
    if (event) Handle(*event);
    if (SignalRelay::has_work()) PassSignalsOn(lock);
    if (session_.modules.jobs().has_finished()) CompleteJobs();
    helpers_.Attend();
    if (session_.tasks.frozen() != 0) EndFrozenProcess();
    if (std::exchange(main_stopped_, false)) relay_.OnGroupStop();
    if (!first_status_ || !callbacks_.on_outlived || session_.tasks.size() == 0) continue;
    const bool returns_early = session_.options.detach || session_.options.same_pid;
    if ((returns_early && !session_.enforcer.is_killing_tree()) ||
        session_.tasks.AreAllLeftAlone()) {
      std::exchange(callbacks_.on_outlived, {})(Status());
    }
  }
  Finish();
  return Status();
}

void Tracer::PassSignalsOn(std::unique_lock<std::mutex>& lock) {
  relay_.PassOn([&] {
    CatchUp();
    if (helpers_.processes() == 0) return;
    // A helper may be waiting to note that the program has got the signal.
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    lock.lock();
  });
}

void Tracer::Finish() {
  session_.modules.jobs().SetWaiter(nullptr);  // Nothing may follow the summary.
  if (callbacks_.on_finished) std::exchange(callbacks_.on_finished, {})(Status());
}

// The kernel is asked, since a new thread may not be in the table yet.
bool Tracer::IsFrozen(pid_t tid) const {
  const pid_t frozen = session_.tasks.frozen();
  return frozen != 0 && (tgkill(frozen, tid, 0) == 0 || errno != ESRCH);
}

// The thread is left stopped, but a call that was already under way may have had its effect.
void Tracer::OnFrozen(const WaitEvent& event) {
  const int kind = event.ptrace_event();
  if (kind == PTRACE_EVENT_EXEC) kill(event.tid, SIGKILL);
  Task* task = session_.tasks.Find(event.tid);
  if (task != nullptr &&
      (kind == PTRACE_EVENT_CLONE || kind == PTRACE_EVENT_FORK || kind == PTRACE_EVENT_VFORK)) {
    session_.tasks.CompleteClone(*task, static_cast<pid_t>(task->tracee.EventMessage()));
  }
}

// When the whole tree is killed, the first process goes last: its parent takes its exit for the end
// of the service.
void Tracer::EndFrozenProcess() {
  CatchUp();
  const auto may_remain = [&](const auto& entry) {
    return entry.second.process->pid == first_ || entry.second.process->rules.left_alone;
  };
  if (session_.enforcer.is_killing_tree() &&
      !std::ranges::all_of(session_.tasks.all(), may_remain)) {
    return;
  }
  forced_exit_.Advance(session_.tasks, Status());
}

void Tracer::CatchUp() {
  session_.waiter.Sweep();
  for (size_t left = session_.waiter.ready(); left > 0 && session_.waiter.ready() > 0; --left) {
    Handle(session_.waiter.TakeReady());
  }
}

void Tracer::HandleCollected() {
  while (session_.waiter.ready() > 0) Handle(session_.waiter.TakeReady());
}

[[gnu::hot]] void Tracer::HoldUnless(bool is_handled, const WaitEvent& event) {
  if (is_handled) return;
  Task& task = *session_.tasks.Find(event.tid);
  if (task.helper != nullptr) return helpers_.GiveBack(task, event);
  held_.emplace(event.tid, event);
}

// Each held stop asks again for what it needs, and is held again if that is still being made.
void Tracer::CompleteJobs() {
  HandleCollected();  // A job must not find a thread whose event has not been handled yet.
  const auto retry = [this] {
    for (const auto& [tid, unused] : std::map(held_)) {
      HandleCollected();  // One of those events may say that the thread has died or been replaced.
      if (const auto held = held_.extract(tid)) Handle(held.mapped(), true);
    }
  };
  for (const auto& [pid, library, reason] : session_.modules.FinishJobs(retry)) {
    session_.reporter.Note("library-analysed", pid, {{"library", library}, {"reason", reason}});
  }
  for (const WaitEvent& event : session_.pause.TakeReleased()) Handle(event);
}

[[gnu::hot]] void Tracer::Handle(const WaitEvent& event, bool is_retry) {
  for (std::optional<WaitEvent> next = event; next; next = session_.tasks.TakeReleased()) {
    const bool is_old = std::exchange(is_retry, false);
    // A held thread can still be killed, or replaced by another's exec.
    if (!held_.empty()) held_.erase(next->tid);
    try {
      ProcessPause& pause = session_.pause;
      if (pause.is_active() && pause.BeforeEvent(session_.tasks.Find(next->tid), *next)) continue;
      Dispatch(*next, is_old);
      if (pause.is_active()) pause.AfterEvent(*next);
    } catch (const TraceeGone&) {
      continue;  // Its death is the next thing that it reports.
    }
  }
}

[[gnu::hot]] void Tracer::Dispatch(const WaitEvent& event, bool is_retry) {
  if (event.ended()) return OnEnd(event);
  if (IsFrozen(event.tid)) return OnFrozen(event);
  Task* task = session_.tasks.Find(event.tid);
  if (task == nullptr) return session_.tasks.HoldUnknown(event);
  if (session_.enforcer.is_killing_tree() && !task->process->rules.left_alone) {
    return static_cast<void>(kill(event.tid, SIGKILL));
  }
  if (task->created_by) TaskTable::Start(*task);
  if (task->pending && task->pending->unawaited) OnReturn(*task);
  switch (event.ptrace_event()) {
    case PTRACE_EVENT_SECCOMP:
      if (helpers_.TakeIfBusy(*task)) return;
      return HoldUnless(OnCall(session_, *task, helpers_.BuffersOf(*task)), event);
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
      return OnClone(*task);
    case PTRACE_EVENT_EXEC:
      if (is_retry) return HoldUnless(RetryExec(session_, *task), event);
      if (session_.options.same_pid && event.tid == first_) {
        forced_exit_.FindSyscallInstruction(task->tracee);
      }
      RestartOriginCoverage(session_, *task->process);
      return HoldUnless(
          OnExec(session_, session_.tasks.Exec(event.tid, task->tracee.EventMessage())), event);
    case PTRACE_EVENT_STOP:
      return OnEventStop(*task, event);
    default:
      return event.at_syscall() ? OnSyscallBoundary(*task, event) : OnSignal(*task, event.signal());
  }
}

void Tracer::OnEnd(const WaitEvent& event) {
  const bool is_first = event.tid == first_ && !first_status_;
  if (is_first) first_status_ = ShellStatus(event.status);
  if (session_.tasks.Contains(event.tid)) {
    session_.tasks.Remove(event.tid);
  } else {
    session_.tasks.HoldUnknown(event);
  }
  if (first_status_ && callbacks_.on_server_gone && session_.tasks.AreAllLeftAlone()) {
    std::exchange(callbacks_.on_server_gone, {})();
  }
  if (!is_first || !session_.options.same_pid) return;
  // Whoever waits for the program finds the report complete.
  if (session_.tasks.size() == 0) Finish();
  session_.waiter.ReleaseDeath();
}

void Tracer::OnClone(Task& parent) {
  session_.tasks.CompleteClone(parent, static_cast<pid_t>(parent.tracee.EventMessage()));
  parent.Resume();
}

void Tracer::OnEventStop(Task& task, const WaitEvent& event) {
  if (!event.in_group_stop()) return task.Resume();
  task.wait.OnGroupStop();
  task.tracee.Listen();
  main_stopped_ |= session_.tasks.IsMain(task.process->pid);
}

void Tracer::OnSignal(Task& task, int signal) {
  Registers registers = task.tracee.GetRegisters();
  // What the gate reads may have been unmapped since, or locked by a jump out of a signal handler.
  // The thread now makes the ordinary call instead, so the fault is dropped.
  if (LeaveGate(*task.space, task.tracee, registers) && (signal == SIGSEGV || signal == SIGBUS) &&
      task.tracee.SignalInfo().si_code > 0) {
    return task.Resume();
  }
  if (signal == SIGSEGV && FaultedOnLockedTable(task) && !OnTableFault(task)) return;
  if (signal == SIGSEGV && task.has_shadow_stack &&
      task.tracee.SignalInfo().si_code == kControlProtectionFault) {
    Stop stop(session_, task, helpers_.BuffersOf(task));
    if (EnforceControlProtection(stop)) return;
  }
  if (task.space->is_protected) task.space->history.AddDelivery(registers);
  task.wait.OnSignal(task.tracee, registers, signal, task.space->memory);
  if (session_.tasks.IsMain(task.process->pid)) relay_.OnDelivery(task.tracee.SignalInfo());
  task.Resume(signal);
}

bool Tracer::OnTableFault(Task& task) {
  Stop stop(session_, task, helpers_.BuffersOf(task));
  const Finding finding{"guard", Verdict::Violation("it tried to write to the shadow table")};
  return !session_.enforcer.Enforce(task, "a store", finding, &stop.UnwoundStack());
}

// At the return of sigwait, which receives a signal without a stop for its delivery.
void Tracer::OnSignalTaken(Task& task) {
  const Registers registers = task.tracee.GetRegisters();
  if (static_cast<int64_t>(registers.rax) <= 0 || !session_.tasks.IsMain(task.process->pid)) return;
  Memory& memory = helpers_.BuffersOf(task).memory;
  memory.Begin(task.space->memory.Through(task.tracee));
  auto info = memory.Get<siginfo_t>(ProcessAddress(registers.rsi));
  if (!info) return;
  info->si_signo = static_cast<int>(registers.rax);  // The memory is the program's to change.
  relay_.OnDelivery(*info);
}

void Tracer::OnSyscallBoundary(Task& task, const WaitEvent& event) {
  if (std::exchange(task.takes_signal, false)) OnSignalTaken(task);
  if (task.pending || task.cloning) {
    if (task.pending) OnReturn(task);
    session_.tasks.EndClone(task);
    return task.Resume();
  }
  const ptrace_syscall_info info = task.tracee.SyscallInfo();
  const bool entering = info.op == PTRACE_SYSCALL_INFO_ENTRY;
  if (entering && info.arch == AUDIT_ARCH_X86_64 && IsProbeCall(info.entry.nr))
    return task.Resume();
  if (entering && task.strict_seccomp && !IsAllowedInStrictSeccomp(info)) {
    return static_cast<void>(kill(task.process->pid, SIGKILL));
  }
  if (entering && task.steps_for_origin()) {
    if (task.process->origin_coverage == OriginCoverage::kAwaitingFilter) {
      // With no filter yet, this is the only stop that the call makes.
      const bool installed = TryInstallOriginFilter(Stop(session_, task, helpers_.BuffersOf(task)));
      if (!installed) return HoldUnless(OnCall(session_, task, helpers_.BuffersOf(task)), event);
    } else if (RunsWithoutSeccompStop(*task.process, info)) {
      Stop stop(session_, task, helpers_.BuffersOf(task));
      if (!CheckOriginAtEntry(stop)) return;
    }
  }
  if (task.wait.following()) {
    entering ? task.wait.OnEntry(task.tracee, task.space->memory) : task.wait.OnExit(task.tracee);
  }
  task.Resume();
}

}  // namespace bastion::monitor
