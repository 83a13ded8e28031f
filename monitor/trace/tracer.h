// The event loop: one handler for each kind of ptrace event.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>

#include "monitor/trace/forced_exit.h"
#include "monitor/trace/helpers.h"
#include "monitor/trace/session.h"
#include "monitor/trace/signal_relay.h"
#include "monitor/trace/stop.h"

namespace bastion::monitor {

class Tracer {
 public:
  // Each is called at most once, and `status` is the monitor's exit status so far.
  struct Callbacks {
    std::function<void(int status)> on_outlived;  // The first process has left others behind.
    // Only processes that the rules leave alone remain, so the server may be started again.
    std::function<void()> on_server_gone;
    // The last process has ended. If that is the first one, its parent does not know yet.
    std::function<void(int status)> on_finished;
  };

  Tracer(Session& session, pid_t first, Callbacks callbacks);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  // Follows the tree until its last process has ended, and returns the monitor's exit status.
  int Run();

 private:
  // `is_retry` says that the event is one of `held_`.
  void Handle(const WaitEvent& event, bool is_retry = false);
  void Dispatch(const WaitEvent& event, bool is_retry);
  void HoldUnless(bool is_handled, const WaitEvent& event);
  void PassSignalsOn(std::unique_lock<std::mutex>& lock);
  void CompleteJobs();
  void HandleCollected();
  void CatchUp();

  int Status() const;
  void Finish();
  bool IsFrozen(pid_t tid) const;
  void EndFrozenProcess();

  void OnFrozen(const WaitEvent& event);
  void OnEnd(const WaitEvent& event);
  void OnClone(Task& parent);
  void OnEventStop(Task& task, const WaitEvent& event);
  void OnSignal(Task& task, int signal);
  bool OnTableFault(Task& task);  // False if the task has been killed.
  void OnSignalTaken(Task& task);
  void OnSyscallBoundary(Task& task, const WaitEvent& event);

  Session& session_;
  SignalRelay relay_;
  pid_t first_;
  std::optional<int> first_status_;
  Callbacks callbacks_;
  ForcedExit forced_exit_;
  std::map<pid_t, WaitEvent> held_;  // The stops that wait for one of the module cache's jobs.
  bool main_stopped_ = false;
  Helpers helpers_{session_, [this](const WaitEvent& event) { Handle(event); }};
};

}  // namespace bastion::monitor
