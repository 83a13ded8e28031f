// The traced tree: who is in it, and who made whom.
//
// A child's first stop may come before its parent reports the child, and a parent that is killed at
// that moment never reports it. Such a child stays stopped until its parent is known.
#pragma once

#include <sys/types.h>

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "monitor/process/task.h"

namespace bastion::monitor {

class TaskTable {
 public:
  Task& AddFirst(pid_t pid, const SyscallSet& unchecked);
  Task* Find(pid_t tid);
  bool Contains(pid_t tid) const { return tasks_.contains(tid); }
  size_t size() const { return tasks_.size(); }

  // A clone is in progress from the stop at its call until the parent reports the child, or the
  // call returns without one.
  void BeginClone(Task& parent, CloneCall call);
  void EndClone(Task& parent);
  void CompleteClone(Task& parent, pid_t child);
  // At a new task's first stop.
  static void Start(Task& task);

  // Keeps the event of a thread that is not in the table, which leaves that thread stopped.
  void HoldUnknown(const WaitEvent& event);
  // The held event of a thread that has since entered the table.
  std::optional<WaitEvent> TakeReleased();

  // After an exec by the thread `former`, which has now taken the process's own id.
  Task& Exec(pid_t pid, pid_t former);
  void Remove(pid_t tid);

  // The first process while it lives, and then the daemon that it left; 0 if there is none.
  pid_t MainProcess();
  bool IsMain(pid_t pid) const { return pid == main_; }  // As last worked out.
  const std::unordered_map<pid_t, Task>& all() const { return tasks_; }

  void Kill(pid_t pid);
  void KillAll();  // Spares the processes that the rules leave alone.
  bool AreAllLeftAlone() const;
  // Killing this process will only stop its threads, so that it can be given an exit status.
  void FreezeInsteadOfKilling(pid_t pid) { freezable_ = pid; }
  bool IsFreezable(pid_t pid) const { return pid == freezable_; }
  void InterruptFrozen() const;
  pid_t frozen() const { return frozen_; }  // 0 unless that has happened and the process exists.

 private:
  void AddChild(pid_t tid, std::unique_ptr<CloneCall> call);
  void Leave(Task& task);
  void ReleaseOrphans();

  std::unordered_map<pid_t, Task> tasks_;
  std::unordered_map<pid_t, WaitEvent> unknown_;  // Threads whose parent is not known yet.
  std::vector<WaitEvent> released_;
  std::deque<std::unique_ptr<CloneCall>> abandoned_;  // Of dead parents; latest first.
  size_t clones_in_progress_ = 0;
  uint64_t serial_ = 0;
  pid_t main_ = 0;
  pid_t freezable_ = 0;
  pid_t frozen_ = 0;
};

}  // namespace bastion::monitor
