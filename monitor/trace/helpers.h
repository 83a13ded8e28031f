// Further tracing threads, so that busy processes are checked on several cores.
//
// Every task starts on the main tracing thread. When two processes keep stopping, each is handed
// to a helper, of which there is one for each core. A helper repeats known verdicts on its own. For
// any other event it takes the one lock, which the main thread holds except while it waits, and
// runs the same handlers. A process goes back to the main thread to fork, to run exec, to wait for
// a job or to be paused, so those need no thought of helpers.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "monitor/trace/stop.h"

namespace bastion::monitor {

struct Helper;

class Helpers {
 public:
  using Handler = std::function<void(const WaitEvent&)>;

  Helpers(Session& session, Handler handle);
  ~Helpers();  // The lock must be free.

  // All that follows is called with the lock held.
  std::mutex& lock() { return lock_; }
  size_t processes() const { return processes_; }  // How many the main thread does not have.
  // Those of the thread that traces the task.
  StopBuffers& BuffersOf(const Task& task);

  // At a seccomp stop on the main thread. Returns whether a helper has got the task.
  bool TakeIfBusy(Task& task);
  // On the task's helper, at a seccomp stop or a PTRACE_EVENT_STOP.
  void GiveBack(Task& task, const WaitEvent& event);
  // On the main thread: does what the helpers have left for it, and tells them of a pause.
  void Attend();

 private:
  using Errand = std::function<void()>;

  Helper* LeastBusy();
  bool StartHelper();
  void Serve(Helper& helper);
  void RunErrands(Helper& helper);
  void OnEvent(Helper& helper, const WaitEvent& event);
  void AskMainThread(Errand errand);
  void CountProcesses(int change);

  Session& session_;
  Handler handle_;
  std::mutex lock_;
  StopBuffers main_buffers_;
  std::vector<Errand> main_errands_;
  std::vector<std::unique_ptr<Helper>> helpers_;
  size_t processes_ = 0;
  // The last task that the main thread found busy.
  pid_t busy_ = 0;
  std::chrono::steady_clock::time_point busy_until_;
};

}  // namespace bastion::monitor
