#include "monitor/trace/stop.h"

#include <algorithm>

#include "monitor/contexts/call_type.h"
#include "monitor/contexts/control_flow.h"
#include "monitor/contexts/origin.h"
#include "monitor/stack/forged_frames.h"
#include "monitor/trace/return_probes.h"

namespace bastion::monitor {
namespace {

const Place* PlaceBefore(ProcessAddress address, const Layout& layout) {
  const LoadedModule* loaded = layout.ModuleWithCodeAt(address - 1);
  return loaded != nullptr ? &loaded->code->After(loaded->bias.ToLink(address)) : nullptr;
}

}  // namespace

Stop::Stop(Session& session, Task& task, StopBuffers& buffers, const Registers& registers)
    : session(session),
      task(task),
      space(*task.space),
      registers(registers),
      call(Syscall::In(registers)),
      place(PlaceBefore(ProcessAddress(registers.rip), space.layout)),
      memory(buffers.memory),
      shadow(memory, space.table),
      injector(task, this->registers, buffers.waiter),
      window(injector, space.memory.Through(task.tracee)),
      stack_(buffers.stack) {
  const uint64_t hash = (registers.rip ^ (registers.rsp << 16)) * 0x9e3779b97f4a7c15;
  memory.Begin(space.memory, &buffers.plans[(hash >> 40) % buffers.plans.size()]);
}

// Further libraries only add to what a graph allows, so one that accepts the stack is good enough.
bool Stop::IsAcceptedByPartialGraph() {
  std::set<const Module*> needed;
  for (const Frame& frame : stack_.frames) {
    if (frame.kind > FrameKind::kCall || !frame.has_function()) return false;
    needed.insert(frame.place->point.module);
  }
  const Snapshot snapshot = SnapshotWith(stack_);
  return call.number >= 0 && call.number < kSyscallLimit && stack_.is_threads_own &&
         space.layout.PutOffRefresh(session.modules, needed) && CheckCallType(snapshot).passed() &&
         CheckControlFlow(snapshot).passed() &&
         (!session.options.contexts.origin || CheckOrigin(snapshot).passed());
}

bool Stop::NeedsNewGraph() {
  if (!space.layout.stale()) return false;
  if (!needs_new_graph_) {
    Unwind(registers, memory, space.layout, space.history, stack_);
    // While the loader maps the start-up libraries only its own code runs, so one refresh
    // afterwards serves for all of them.
    needs_new_graph_ =
        !std::ranges::all_of(stack_.frames, IsInLoader) && !IsAcceptedByPartialGraph();
  }
  return *needs_new_graph_;
}

const Stack& Stop::UnwoundStack() {
  if (progress_ != Progress::kNothing) return stack_;
  if (NeedsNewGraph()) session.RefreshGraph(task);
  if (space.layout.stale() && space.layout.has_late_modules()) session.JudgePlugins(task);
  Unwind(registers, memory, space.layout, space.history, stack_);
  progress_ = Progress::kUnwound;
  return stack_;
}

const Stack& Stop::CheckedStack() {
  if (progress_ == Progress::kChecked) return stack_;
  UnwoundStack();
  for (int i = 0; i < kMaxReturnProbes && PassReturnProbe(*this, stack_); ++i) {
    memory.Begin(space.memory);
    progress_ = Progress::kNothing;
    needs_new_graph_.reset();
    UnwoundStack();
  }
  progress_ = Progress::kChecked;
  CheckEarlyEnd(stack_, memory, space.layout);
  stack_.shadow_pointer.reset();
  if (task.has_shadow_stack) {
    stack_.shadow_pointer = task.tracee.ShadowStackPointer();
    CompareWithShadowStack(stack_, memory, *stack_.shadow_pointer,
                           [&](ProcessAddress entry) { return LeftoverAt(entry, space.layout); });
  }
  return stack_;
}

bool IsInLoader(const Frame& frame) {
  return frame.place != nullptr && frame.place->module().kind() == ModuleKind::kLoader;
}

}  // namespace bastion::monitor
