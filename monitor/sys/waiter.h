// Waits for the next event of any traced thread, fairly, at a cost that does not grow with their
// number.
//
// waitpid(-1) walks the list of all tracees and favours the newest. So the waiter now and then
// collects every event that is ready; and among many tracees it learns from SIGCHLD whom to ask.
// Two SIGCHLDs may merge into one, so a timer bounds how long an event can go unnoticed. While one
// thread alone keeps stopping, the waiter waits for just that one, within the same bound.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <ctime>
#include <deque>
#include <optional>

#include "monitor/sys/tracee.h"

namespace bastion::monitor {

class Waiter {
 public:
  // The waiter's timer uses SIGRTMAX. Whoever else handles that signal must call this first, and
  // leave the signal alone if it returns true.
  static bool TakeOwnSignal(const siginfo_t& info);

  Waiter();  // For the tracees of the calling thread.
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  // Nothing if a signal came first, or if no tracee is left.
  std::optional<WaitEvent> Next(size_t tracees);
  bool finished() const { return finished_ && ready_.empty(); }

  // The next event of one thread; those of others are kept for Next. Throws TraceeGone, and keeps
  // the event, if it says that the thread has died or been replaced by exec.
  WaitEvent NextOf(pid_t tid);
  // The same for a thread that has no event waiting, whatever the event is.
  WaitEvent AnyNextOf(pid_t tid);

  // Says whether other threads of the monitor have tracees too. If so, Next leaves those alone even
  // if they are this thread's children, and with none of its own it waits to be woken.
  void ShareTracees(bool is_shared) { is_shared_ = is_shared; }

  // Collects the events that are ready, and says whether Next has any to hand out.
  bool Sweep();
  size_t ready() const { return ready_.size(); }
  WaitEvent TakeReady();

  // Makes Next return soon, even if it is just about to block. Safe in a signal handler,
  // and in other threads.
  void Wake() const;

  // A parent hears of its child's death only once the tracer has collected it. This puts that off
  // for one process, from its last event until ReleaseDeath. No other events come in between.
  void HoldDeathOf(pid_t pid) { held_pid_ = pid; }
  void ReleaseDeath();

 private:
  pid_t Wait(pid_t tid, int flags, int& status);
  bool Collect(pid_t tid, int flags);
  void WaitAmongFew();
  void WaitAmongMany(size_t tracees);
  void ScheduleSweep(size_t tracees);
  void SetTimer(long first_nanoseconds, long then_nanoseconds) const;

  std::deque<WaitEvent> ready_;
  std::array<pid_t, 2> recent_{};  // The last threads to stop are the likeliest to stop next.
  timer_t timer_{};
  unsigned since_sweep_ = 0;
  unsigned streak_ = 0;  // How many events in a row have been those of recent_[0].
  bool sweep_scheduled_ = false;
  bool finished_ = false;
  bool is_shared_ = false;
  bool saw_death_ = false;  // Since the last sweep.
  pid_t held_pid_ = 0;
  bool is_holding_death_ = false;
};

}  // namespace bastion::monitor
