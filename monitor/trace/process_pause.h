// Stops the threads of one process for a look at them, while all other processes run on.
//
// An interrupted thread may make other stops first, each of which cancels the interrupt. So it is
// interrupted again until it reaches the stop that was asked for.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <vector>

#include "monitor/process/task_table.h"

namespace bastion::monitor {

class ProcessPause {
 public:
  // Interrupts the process's threads that are still running, and returns whether there are none.
  bool Request(const TaskTable& tasks, pid_t pid);
  bool Holds(pid_t tid) const { return held_.contains(tid); }
  bool Awaits(pid_t tid) const { return awaited_.contains(tid); }
  // Ends the pause. The tracer then handles the events of TakeReleased.
  void Release();
  std::vector<WaitEvent> TakeReleased();

  // The tracer calls these around each event while this is true.
  bool is_active() const { return !awaited_.empty() || !held_.empty(); }
  // Returns whether the event is held, and so must not be handled yet. `task` may be null.
  bool BeforeEvent(Task* task, const WaitEvent& event);
  void AfterEvent(const WaitEvent& event) const;

 private:
  pid_t process_ = 0;
  std::set<pid_t> awaited_;  // A thread that is slow to stop stays here after the pause.
  std::map<pid_t, WaitEvent> held_;
  std::vector<WaitEvent> released_;
};

}  // namespace bastion::monitor
