#include "monitor/trace/shadow_stack.h"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "metadata/base/text.h"
#include "monitor/stack/forged_frames.h"
#include "monitor/stack/symbols.h"
#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

constexpr const char* kLeftOff =
    "the loader did not turn it on; an exec may have dropped GLIBC_TUNABLES";

// Whether code outside glibc may call one of these functions. glibc itself holds pointers to some.
bool MayCall(const ProgramGraph& graph, std::initializer_list<std::string_view> names) {
  const std::vector<ModulePtr> modules = graph.modules();
  const auto is_named_and_reached = [&](std::string_view symbol) {
    return std::ranges::count(names, symbol) != 0 &&
           std::ranges::any_of(modules, [&](const ModulePtr& module) {
             const auto function = module->FindExport(symbol);
             return function && graph.ReachOf({module.get(), *function}) != Reach::kNever;
           });
  };
  return std::ranges::any_of(modules, [&](const ModulePtr& module) {
    return !IsSystem(module->kind()) &&
           std::ranges::any_of(module->SymbolsUsed(), is_named_and_reached);
  });
}

std::string WhyAutoDeclines(const ProgramGraph& graph) {
  const std::string hazard = WhyShadowStackMayBreak(graph);
  return hazard.empty() ? hazard : hazard + "; --cet on asks for it all the same";
}

bool IsShadowStackRequest(const Syscall& call, uint32_t request) {
  return call.number == SYS_arch_prctl && call.IntAt(0) == request &&
         call.arguments[1] == kShadowStackFeature;
}

const ProgramGraph& CurrentGraph(CallStop& stop) {
  if (stop.space.layout.stale()) stop.session.RefreshGraph(stop.task);
  return stop.space.layout.graph();
}

// Under `auto`, a program that only inherited the monitor's request is judged like the first. If
// the call fails, the loader carries on as it does on a machine without CET.
CallAction OnEnable(CallStop& stop) {
  ShadowStack& record = stop.session.shadow_stack;
  if (record.requested && stop.session.options.cet == CetMode::kAuto) {
    if (!stop.space.is_protected) return {.result = -EOPNOTSUPP};
    if (std::string reason = WhyAutoDeclines(CurrentGraph(stop)); !reason.empty()) {
      record.NoteMissed(std::move(reason));
      return {.result = -EOPNOTSUPP};
    }
  }
  if (!stop.space.is_protected) return {};
  return {.on_success = [&record, &task = stop.task](uint64_t) {
    task.has_shadow_stack = true;
    record.NoteEnabled();
  }};
}

// The guards let only the loader get this far.
CallAction OnDisable(CallStop& stop) {
  if (stop.session.options.cet == CetMode::kOn) {
    return {.result = -EPERM,
            .refusal = "it would turn the shadow stack off for a library that is not marked"};
  }
  return {.on_success = [&record = stop.session.shadow_stack, &task = stop.task](uint64_t) {
    task.has_shadow_stack = false;
    record.NoteMissed("the loader turned it off for a library that is not marked");
  }};
}

// A thread that has no shadow stack will get none once the loader has handed over to the program.
CallAction OnCallWithoutShadowStack(CallStop& stop) {
  ShadowStack& record = stop.session.shadow_stack;
  const bool is_required = stop.session.options.cet == CetMode::kOn;
  const bool is_news = (record.requested || record.active) && !record.was_missed;
  if ((!is_required && !is_news) || !stop.readable) return {};
  const Stack& stack = stop.UnwoundStack();
  if (std::ranges::any_of(stack.frames, IsInLoader)) return {};
  std::string reason =
      WhyLoaderLeavesShadowStackOff(CurrentGraph(stop), Tunables::FromEnvironment());
  if (reason.empty()) reason = kLeftOff;
  record.NoteMissed(reason);
  if (!is_required) return {};
  return CallAction::Report(
      "guard", Verdict::Violation("it has no shadow stack, which --cet on demands: " + reason));
}

}  // namespace

std::string WhyLoaderLeavesShadowStackOff(const ProgramGraph& graph, const Tunables& tunables) {
  const std::vector<ModulePtr> modules = graph.modules();
  const auto loader = std::ranges::find(modules, ModuleKind::kLoader, &Module::kind);
  if (loader == modules.end()) return BaseName(graph.program().name()) + " has no glibc loader";
  if (!CanEnableShadowStack((*loader)->image())) {
    return "the loader " + (*loader)->name() +
           " cannot turn it on (glibc 2.39 or later, built with --enable-cet)";
  }
  if (tunables.ForbidsShadowStack()) return "GLIBC_TUNABLES forbids it";
  for (const ModulePtr& module : modules) {
    if (module->kind() == ModuleKind::kVdso || IsMarkedForShadowStack(module->image())) continue;
    return module->name() + " is not marked for it";
  }
  return {};
}

// A file's mark says only how it was compiled, so the machine code is asked what it does.
std::string WhyShadowStackMayBreak(const ProgramGraph& graph) {
  const std::string program = BaseName(graph.program().name());
  if (!graph.stack_switches().empty() || MayCall(graph, {"makecontext"})) {
    return program + " switches between stacks";
  }
  if (MayCall(graph, {"dlopen", "dlmopen"})) {
    return program + " opens libraries, whose code is not known yet";
  }
  // glibc opens libraries by itself, to look up a user or to cancel a thread.
  if (MayCall(graph, {"pthread_create", "thrd_create", "timer_create", "mq_notify", "getaddrinfo_a",
                      "aio_read", "aio_read64", "aio_write", "aio_write64", "aio_fsync",
                      "aio_fsync64", "lio_listio", "lio_listio64"})) {
    return program + " starts threads, after which glibc cannot open a library that is not marked";
  }
  return {};
}

ShadowStack PlanShadowStack(CetMode mode, const ProgramGraph& graph, const Tunables& tunables) {
  if (mode == CetMode::kOff) return {.reason = "--cet is off"};
  std::string reason = WhyMachineLacksShadowStack();
  if (const std::string more = WhyLoaderLeavesShadowStackOff(graph, tunables); !more.empty()) {
    reason += (reason.empty() ? "" : "; ") + more;
  }
  if (mode == CetMode::kOn && !reason.empty()) {
    throw Failure(Printable("--cet on: " + graph.program().name() +
                            " cannot have a shadow stack: " + reason));
  }
  // A program whose own environment asks for a shadow stack has one without the monitor too.
  const bool has_own_request = mode == CetMode::kAuto && tunables.AsksForShadowStack();
  if (reason.empty() && mode == CetMode::kAuto && !has_own_request) reason = WhyAutoDeclines(graph);
  if (!reason.empty()) return {.reason = reason};
  return {.requested = !has_own_request, .reason = kLeftOff};
}

CallAction TrackShadowStack(CallStop& stop) {
  if (IsShadowStackRequest(stop.call, kArchShadowStackEnable)) return OnEnable(stop);
  if (!stop.space.is_protected) return {};
  if (!stop.task.has_shadow_stack) return OnCallWithoutShadowStack(stop);
  return IsShadowStackRequest(stop.call, kArchShadowStackDisable) ? OnDisable(stop) : CallAction();
}

// The ordinary stack is the one that was changed, so the report shows the shadow stack's callers.
bool EnforceControlProtection(Stop& stop) {
  const Layout& layout = stop.space.layout;
  const ProcessAddress target(
      stop.memory.Get<uint64_t>(ProcessAddress(stop.registers.rsp)).value_or(0));
  const Finding finding{"guard",
                        Verdict::Violation("the processor's shadow stack does not lead to " +
                                           FunctionOf(FrameAtInstruction(target, layout)))};
  const Stack stack = ReadShadowStack(ProcessAddress(stop.registers.rip),
                                      stop.task.tracee.ShadowStackPointer(), stop.memory, layout);
  return stop.session.enforcer.Enforce(stop.task, "a return", finding, &stack);
}

}  // namespace bastion::monitor
