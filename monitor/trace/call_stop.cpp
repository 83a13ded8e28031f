#include "monitor/trace/call_stop.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cerrno>

#include "monitor/contexts/pointee_copies.h"
#include "monitor/fast_path/fast_path.h"
#include "monitor/rules/rule_check.h"
#include "monitor/stack/forged_frames.h"
#include "monitor/trace/filter_changes.h"
#include "monitor/trace/guards.h"
#include "monitor/trace/mapping_changes.h"
#include "monitor/trace/origin_coverage.h"
#include "monitor/trace/return_probes.h"
#include "monitor/trace/run_contexts.h"
#include "monitor/trace/shadow_stack.h"

namespace bastion::monitor {
namespace {

// No protected program uses the 32-bit and x32 entries, but its helpers may.
CallAction CheckOtherEntry(CallStop& stop) {
  const bool is_x32 = stop.task.tracee.SyscallInfo().arch == AUDIT_ARCH_X86_64;
  const int number = stop.call.number;
  stop.native.number = is_x32 ? number & ~__X32_SYSCALL_BIT : NativeNumberOf32Bit(number);
  if (!is_x32) stop.native.arguments = {stop.registers.rbx, stop.registers.rcx, stop.registers.rdx};
  if (!stop.space.is_protected) return {};
  const std::string entry = is_x32 ? "x32" : "32-bit";
  return CallAction::Report(stop.session.options.contexts.call_type ? "call-type" : "guard",
                            Verdict::Violation("the call came through the " + entry + " entry"));
}

// Refuses the calls of those entries that could take a thread out of the monitor's sight.
CallAction GuardOtherEntry(CallStop& stop) {
  const Syscall& call = stop.native;
  if (call.number == SYS_clone3) return {.result = -ENOSYS};
  if (call.number == SYS_seccomp && (call.IntAt(1) & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0) {
    return {.result = -EBUSY};
  }
  if (call.number == SYS_clone && (call.arguments[0] & CLONE_UNTRACED) != 0) {
    return {.result = -EPERM};
  }
  return {};
}

CallAction RefuseUnknownNumber(CallStop& stop) {
  if (stop.call.number < 0 || stop.call.number >= kSyscallLimit) return {.result = -ENOSYS};
  return {};
}

CallAction ReachMemory(CallStop& stop) {
  stop.readable = stop.window.ReachMemory();
  return {};
}

// The calls that this process can make without a stop, whatever their arguments.
SyscallSet UnseenCalls(const CallStop& stop) {
  if (stop.space.is_protected) {
    return stop.task.process->unchecked & ~GuardedCalls(stop.session.filter);
  }
  SyscallSet calls;
  for (int number = 0; number < kSyscallLimit; ++number)
    calls[number] = !GuardsEveryProcess(number);
  return calls;
}

CallAction ApplyGuards(CallStop& stop) {
  // The flags of clone3 are in memory. On ENOSYS the caller falls back on clone, where they are
  // not.
  if (stop.call.number == SYS_clone3 && !stop.readable) return {.result = -ENOSYS};
  const SyscallSet unseen = stop.call.number == SYS_seccomp ? UnseenCalls(stop) : SyscallSet();
  return Guard({stop.call, stop.space, stop.memory, stop.calling_module(), unseen,
                stop.session.options.allow_io_uring, stop.task.tracee,
                ReleasesTable(stop.call, stop.space, stop.place)});
}

CallAction ObeyRules(CallStop& stop) {
  std::optional<RuleBook>& book = stop.session.rules;
  if (!book || !RulesConcern(*book, stop.call.number)) return {};
  // With no rules, only audit mode needs to know who spawns a child, for the rules that it prints.
  if (book->set().rules.empty() && !stop.session.enforcer.audits()) return {};
  return ApplyRules({stop.session.enforcer, *book, stop.task, stop.call, stop.CheckedStack(),
                     stop.memory, stop.window, stop.registers.rip, stop.readable});
}

// Gives the kernel copies of what the arguments point to, if another thread could change that.
CallAction CopyArguments(CallStop& stop) {
  const Syscall& call = stop.call;
  if (stop.space.sharers < 2 || stop.pending.copies) return {};
  if (InstallsListener(call)) {
    const BpfProgram filter =
        ReadFilter(stop.memory, ProcessAddress(call.arguments[2])).value_or(BpfProgram());
    return {.size = EncodeFilter(filter, 0).size(),
            .place = [filter](ProcessAddress address, Syscall& given) {
              given.arguments[2] = address.value();
              return EncodeFilter(filter, address.value());
            }};
  }
  if (!stop.exposed && call.number != SYS_clone3) return {};
  const SensitiveCall* described = FindSensitiveCall(call.number);
  if (described == nullptr) return {};
  PointeeCopies copies(call, described->parameters, stop.memory);
  if (copies.empty()) return {};
  return {.size = copies.size(),
          .place = std::bind_front(&PointeeCopies::PlaceAt, std::move(copies))};
}

// The return address in generated code at which the stack ends, if it does.
std::optional<ProcessAddress> GeneratedCaller(CallStop& stop) {
  const Layout& layout = stop.space.layout;
  if (!stop.space.is_protected || !stop.readable || layout.foreign_code().empty()) return {};
  const Stack& stack = stop.CheckedStack();
  return EndsInGeneratedCode(stack, layout) ? std::optional(stack.frames.back().pc) : std::nullopt;
}

// This stage comes last, when the call is sure to run.
CallAction PrepareTask(CallStop& stop) {
  const Syscall& call = stop.native;
  Task& task = stop.task;
  task.takes_signal = call.number == SYS_rt_sigtimedwait && stop.call.number == call.number;
  if (!MakesChild(call.number)) return {};
  uint64_t flags = call.number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
  if (call.number == SYS_clone3) {
    flags = stop.memory.Get<uint64_t>(ProcessAddress(call.arguments[0])).value_or(0);
  } else if (call.number == SYS_clone) {
    flags = call.arguments[0];
    // The child is traced like any other, which changes nothing else for it.
    if ((flags & CLONE_UNTRACED) != 0) stop.given.arguments[0] &= ~uint64_t{CLONE_UNTRACED};
  }
  stop.session.tasks.BeginClone(
      task,
      {flags, stop.registers, stop.given.arguments != stop.call.arguments, task.process, task.space,
       task.root, stop.expected_exec,
       (flags & CLONE_VM) == 0 ? GeneratedCaller(stop) : std::nullopt, task.has_shadow_stack});
  return {};
}

bool IsNative(const Stop& stop) {
  if (stop.call.number > 0 && (stop.call.number & __X32_SYSCALL_BIT) != 0) return false;
  // Asking the kernel costs a system call, which a known syscall instruction makes needless.
  return (stop.place != nullptr && stop.place->follows_syscall) ||
         stop.task.tracee.SyscallInfo().arch == AUDIT_ARCH_X86_64;
}

void SkipCall(CallStop& stop, int64_t result) {
  stop.window.Close();
  Registers registers = stop.registers;
  registers.orig_rax = -1;
  registers.rax = result;
  stop.task.tracee.SetRegisters(registers);
  stop.task.Resume();
}

// Whether the program would never notice the registers that the monitor has changed.
bool ChangesOnlyDeadRegisters(const CallStop& stop) {
  if (stop.place == nullptr || stop.given.number != stop.call.number ||
      MakesChild(stop.call.number) || RunsProgram(stop.call.number)) {
    return false;
  }
  for (size_t i = 0; i < stop.call.arguments.size(); ++i) {
    const bool is_changed = stop.given.arguments[i] != stop.call.arguments[i];
    if (is_changed && !stop.place->DeadArguments()[i]) return false;
  }
  return true;
}

// The verdict is kept only if no stage has asked for anything, since a repetition runs none.
void KeepVerdict(CallStop& stop) {
  const Stack& stack = stop.CheckedStack();
  if (stop.shadow.saw_unwatched() || stack.base != stop.task.root) return;
  Snapshot snapshot = stop.SnapshotWith(stack);
  snapshot.compared = &*stop.compared;
  stop.task.verdicts->Learn(snapshot, stop.registers, stop.space.table.base);
}

void RunCall(CallStop& stop) {
  TellGateOfUnloads(stop.space);
  stop.window.Close();
  PendingCall& pending = stop.pending;
  if (stop.given.arguments != stop.call.arguments) {
    pending.original = stop.call;
    Registers registers = stop.registers;
    registers.orig_rax = stop.given.number;
    stop.given.PutArgumentsIn(registers);
    stop.task.tracee.SetRegisters(registers);
    if (pending.on_success.empty() && ChangesOnlyDeadRegisters(stop))
      pending.unawaited = {registers.rip, stop.given};
  }
  if (stop.compared) KeepVerdict(stop);
  if (pending.original || pending.copies || !pending.on_success.empty()) {
    stop.task.pending = std::move(pending);
  }
  stop.task.Resume();
  stop.memory.RevisePlan();
}

bool PlaceCopies(CallStop& stop, const CallAction& action) {
  std::optional<ProcessAddress>& copies = stop.pending.copies;
  ReadOnlyArea& area = stop.space.readonly_area;
  if (area.Map(stop.injector)) copies = area.Take(action.size);
  if (copies && stop.space.memory.Write(*copies, action.place(*copies, stop.given))) return true;
  stop.given = stop.call;
  return false;
}

std::string CallName(const CallStop& stop) {
  return SyscallName(stop.native.number >= 0 ? stop.native.number : stop.call.number);
}

// This and CarryOut return whether the stop is over: the thread has been killed or resumed.
bool EnforceFinding(CallStop& stop, const Finding& finding) {
  const bool has_stack = stop.space.is_protected && finding.shows_stack;
  const Stack* stack = has_stack ? &stop.CheckedStack() : nullptr;
  if (!stop.session.enforcer.Enforce(stop.task, CallName(stop), finding, stack)) return false;
  if (finding.penalty) SkipCall(stop, -finding.penalty->error);
  return true;
}

bool CarryOut(CallStop& stop, const CallAction& action) {
  stop.compared.reset();
  for (const Finding& finding : action.findings) {
    if (EnforceFinding(stop, finding)) return true;
  }
  if (action.result) {
    if (!action.refusal.empty()) {
      stop.session.reporter.Note("refused", stop.task.process->pid,
                                 {{"syscall", CallName(stop)}, {"reason", action.refusal}});
    }
    SkipCall(stop, *action.result);
    return true;
  }
  if (action.on_success) stop.pending.on_success.push_back(action.on_success);
  if (!action.place || PlaceCopies(stop, action)) return false;
  return EnforceFinding(
      stop, {"arguments", Verdict::Unverified("there is no room to keep the arguments from the "
                                              "program's other threads")});
}

// The stages are template arguments, so that an empty action costs next to nothing.
template <CallAction (*... kStages)(CallStop&)>
void RunStages(CallStop& stop) {
  const auto ends_stop = [&](const CallAction& action) {
    return !action.empty() && CarryOut(stop, action);
  };
  if (!(ends_stop(kStages(stop)) || ...)) RunCall(stop);
}

[[gnu::hot]] bool PassesAgain(Session& session, Task& task, const Registers& registers,
                              StopBuffers& buffers) {
  const uint64_t epoch = task.space->epoch + task.space->layout.unload_count() + session.reloads;
  if (!task.verdicts || task.pending ||
      !task.verdicts->Passes(epoch, task.tracee, registers, task.space->memory.Through(task.tracee),
                             buffers.memory)) {
    return false;
  }
  ++session.reporter.counts().stops;
  ++session.reporter.counts().checked[Syscall::In(registers).number];
  task.Resume();
  return true;
}

}  // namespace

[[gnu::hot]] bool RepeatVerdict(Session& session, Task& task, StopBuffers& buffers) try {
  return task.verdicts && PassesAgain(session, task, task.tracee.GetRegisters(), buffers);
} catch (const TraceeGone&) {
  return true;
}

[[gnu::hot]] bool OnCall(Session& session, Task& task, StopBuffers& buffers) {
  const Registers registers = task.tracee.GetRegisters();
  if (PassesAgain(session, task, registers, buffers)) return true;
  CallStop stop(session, task, buffers, registers);
  const int number = stop.call.number;
  const bool is_native = IsNative(stop);
  if (task.helper != nullptr && (!is_native || MakesChild(number) || RunsProgram(number)))
    return false;
  if (is_native && stop.space.is_protected && !IsCodeReady(stop)) {
    stop.window.Close();
    return false;
  }
  ++session.reporter.counts().stops;
  if (!is_native || number < 0 || number >= kSyscallLimit || !session.repeatable[number])
    ++stop.space.epoch;
  if (!is_native) {
    RunStages<CheckOtherEntry, GuardOtherEntry, PrepareTask>(stop);
  } else if (stop.space.is_protected && !IsProbeCall(stop.call.number)) {
    RunStages<RefuseCallForTracer, RefuseUnknownNumber, ReachMemory, RunContexts, CheckTableRelease,
              ApplyGuards, TrackShadowStack, EmulateStrictSeccomp, RetireStaleOriginFilter,
              TrackMappings, TrackStartup, TrackProgramFilter, ObeyRules, CopyArguments,
              PrepareTask>(stop);
  } else if (GuardsEveryProcess(stop.call.number)) {
    RunStages<RefuseCallForTracer, ReachMemory, ApplyGuards, EmulateStrictSeccomp,
              TrackProgramFilter, PrepareTask>(stop);
  } else {
    // A program without a policy inherits the filter, and so stops at calls that need no check.
    RunStages<RefuseCallForTracer, TrackShadowStack>(stop);
  }
  return true;
}

// A restart comes after this stop, so it finds the program's own arguments and is checked afresh.
// After an unawaited call, the thread needs them back only if it has not yet left that call.
void OnReturn(Task& task) {
  Registers registers = task.tracee.GetRegisters();
  if (const auto& unawaited = task.pending->unawaited) {
    const auto& [end, given] = *unawaited;
    if (end - registers.rip <= kSyscallInstructionSize &&
        Syscall::In(registers).arguments == given.arguments) {
      task.pending->original->PutArgumentsIn(registers);
      task.tracee.SetRegisters(registers);
    }
    return task.EndPendingCall();
  }
  if (task.pending->original) {
    registers.orig_rax = task.pending->original->number;
    task.pending->original->PutArgumentsIn(registers);
    task.tracee.SetRegisters(registers);
  }
  if (!task.pending->on_success.empty()) ++task.space->epoch;
  if (!IsErrorResult(static_cast<int64_t>(registers.rax))) {
    for (const OnSuccess& on_success : task.pending->on_success) on_success(registers.rax);
    TellGateOfUnloads(*task.space);
  }
  task.EndPendingCall();
}

}  // namespace bastion::monitor
