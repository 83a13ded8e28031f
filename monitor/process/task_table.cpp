#include "monitor/process/task_table.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <tuple>
#include <utility>

#include <set>
#include "metadata/base/error.h"

namespace bastion::monitor {
namespace {

constexpr size_t kMaxAbandonedSpaces = 32;

bool IsOurTracee(pid_t tid) {
  siginfo_t info{};
  return waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

// A child starts with its parent's registers. Threads that run the same code may differ only in
// their stacks and their thread pointers, and a child keeps at least one of the two.
bool Resembles(const Registers& child, const Registers& parent) {
  const auto kept = [](const Registers& of) {
    return std::tie(of.rip, of.rbx, of.rbp, of.r12, of.r13, of.r14, of.r15, of.gs_base);
  };
  return kept(child) == kept(parent) &&
         (child.rsp == parent.rsp || child.fs_base == parent.fs_base);
}

}  // namespace

Task& TaskTable::AddFirst(pid_t pid, const SyscallSet& unchecked) {
  auto process = std::make_shared<Process>(Process{.pid = pid, .unchecked = unchecked});
  if (HasOuterFilter()) process->hidden.set();
  main_ = pid;
  Task& task = tasks_.emplace(pid, Task{Tracee(pid), process}).first->second;
  task.space = std::make_shared<AddressSpace>();
  task.space->sharers = 1;
  return task;
}

[[gnu::hot]] Task* TaskTable::Find(pid_t tid) {
  const auto found = tasks_.find(tid);
  return found != tasks_.end() ? &found->second : nullptr;
}

void TaskTable::BeginClone(Task& parent, CloneCall call) {
  if (!parent.cloning) ++clones_in_progress_;
  call.flow = parent.flow().StateOf(parent.root);
  parent.cloning = std::make_unique<CloneCall>(std::move(call));
}

void TaskTable::EndClone(Task& parent) {
  if (!parent.cloning) return;
  parent.cloning.reset();
  --clones_in_progress_;
  ReleaseOrphans();
}

void TaskTable::CompleteClone(Task& parent, pid_t child) {
  if (!parent.cloning)
    throw Error(ErrorKind::kSystem, "a child was made by a call that did not stop");
  // The child may have been killed, and its death collected, already.
  if (unknown_.contains(child) || IsOurTracee(child)) {
    AddChild(child, std::make_unique<CloneCall>(*parent.cloning));
  }
  EndClone(parent);
}

void TaskTable::AddChild(pid_t tid, std::unique_ptr<CloneCall> call) {
  Task task{Tracee(tid), call->process, call->space};
  if ((call->flags & CLONE_THREAD) == 0) {
    task.process = std::make_shared<Process>(*call->process);
    task.process->pid = tid;
    task.process->serial = ++serial_;
    task.process->parent = call->process;
    task.process->ended = false;
  }
  if ((call->flags & CLONE_VM) == 0) task.space = call->space->Fork();
  if (call->generated_caller) task.space->layout.InheritReturn(*call->generated_caller);
  task.stands_in_for_parent = (call->flags & CLONE_VM) != 0 && (call->flags & CLONE_VFORK) != 0;
  if (!task.stands_in_for_parent) ++task.space->sharers;
  task.expected_exec = call->expected_exec;
  task.has_shadow_stack = call->has_shadow_stack;
  task.created_by = std::move(call);
  tasks_.emplace(tid, std::move(task));
  if (const auto held = unknown_.extract(tid)) released_.push_back(held.mapped());
}

void TaskTable::Start(Task& task) {
  const std::unique_ptr<CloneCall> call = std::move(task.created_by);
  Registers registers = task.tracee.GetRegisters();
  task.root = registers.rsp == call->registers.rsp ? call->root : ProcessAddress(registers.rsp);
  task.space->history.AddRoot(task.root);
  if (task.stands_in_for_parent) task.borrowed_flow = FlowHistory::Borrowing(task.space->flow);
  if (task.root == call->root) {
    task.flow().StateOf(task.root) = std::move(call->flow);
  } else {
    task.space->flow.Forget(task.root);
  }
  task.space->memory.Through(task.tracee).Secure();
  if (!call->arguments_replaced) return;
  Syscall::In(call->registers).PutArgumentsIn(registers);
  task.tracee.SetRegisters(registers);
}

void TaskTable::HoldUnknown(const WaitEvent& event) {
  if (event.ended()) {
    unknown_.erase(event.tid);
    return;
  }
  unknown_[event.tid] = event;
  ReleaseOrphans();
}

// Once no living thread is making a child, an unknown thread can only be the child of a dead one.
void TaskTable::ReleaseOrphans() {
  while (clones_in_progress_ == 0 && !unknown_.empty()) {
    const pid_t tid = unknown_.begin()->first;
    auto call = abandoned_.end();
    try {
      const Registers registers = Tracee(tid).GetRegisters();
      call = std::ranges::find_if(
          abandoned_, [&](const auto& each) { return Resembles(registers, each->registers); });
    } catch (const TraceeGone&) {
      unknown_.erase(tid);
      continue;
    }
    if (call != abandoned_.end()) {
      AddChild(tid, std::move(*call));
      abandoned_.erase(call);
    } else {
      kill(tid, SIGKILL);  // With no policy to hold it to, it must not run.
      unknown_.erase(tid);
    }
  }
}

[[gnu::hot]] std::optional<WaitEvent> TaskTable::TakeReleased() {
  if (released_.empty()) return std::nullopt;
  const WaitEvent event = released_.back();
  released_.pop_back();
  return event;
}

void TaskTable::Leave(Task& task) {
  task.EndPendingCall();
  if (!task.created_by) task.space->history.RemoveRoot(task.root);
  // A new thread may be running on the same stack by the time that this one's death is collected.
  if (!task.space->history.IsRoot(task.root)) task.space->flow.Forget(task.root);
  if (!task.stands_in_for_parent) --task.space->sharers;
  if (!task.cloning) return;
  abandoned_.push_front(std::make_unique<CloneCall>(*task.cloning));
  // Every thread of a process may be forking when it exits, so the limit is on address spaces.
  std::set<const AddressSpace*> spaces;
  std::erase_if(abandoned_, [&](const auto& call) {
    if (spaces.size() < kMaxAbandonedSpaces) spaces.insert(call->space.get());
    return !spaces.contains(call->space.get());
  });
  EndClone(task);
}

Task& TaskTable::Exec(pid_t pid, pid_t former) {
  if (former != pid) Remove(former);
  Task& task = tasks_.at(pid);
  Leave(task);
  task = Task{task.tracee, task.process, std::make_shared<AddressSpace>()};
  task.space->sharers = 1;
  return task;
}

void TaskTable::Remove(pid_t tid) {
  Task* task = Find(tid);
  if (task == nullptr) return;
  Leave(*task);
  if (task->process->pid == tid) task->process->ended = true;
  if (main_ == tid) main_ = 0;
  if (freezable_ == tid) freezable_ = frozen_ = 0;
  tasks_.erase(tid);
}

// Chooses among the processes whose parent is gone. It prefers a protected program to a helper,
// then a session's leader, and then the oldest.
pid_t TaskTable::MainProcess() {
  if (main_ != 0) return main_;
  std::optional<std::tuple<bool, bool, uint64_t>> best;
  for (const auto& [tid, task] : tasks_) {
    const auto parent = task.process->parent.lock();
    if (tid != task.process->pid || (parent && !parent->ended)) continue;
    if (task.process->rules.left_alone) continue;
    const std::tuple rank(!task.space->is_protected, getsid(tid) != tid, task.process->serial);
    if (best && *best < rank) continue;
    best = rank;
    main_ = tid;
  }
  return main_;
}

void TaskTable::Kill(pid_t pid) {
  if (pid != freezable_) return static_cast<void>(kill(pid, SIGKILL));
  if (std::exchange(frozen_, pid) == 0) InterruptFrozen();
}

void TaskTable::InterruptFrozen() const {
  for (const auto& [tid, task] : tasks_) {
    if (task.process->pid == frozen_) task.tracee.TryInterrupt();
  }
}

void TaskTable::KillAll() {
  for (const auto& [tid, task] : tasks_) {
    if (tid == task.process->pid && !task.process->rules.left_alone) Kill(tid);
  }
}

bool TaskTable::AreAllLeftAlone() const {
  return std::ranges::all_of(
      tasks_, [](const auto& each) { return each.second.process->rules.left_alone; });
}

}  // namespace bastion::monitor
