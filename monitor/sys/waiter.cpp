#include "monitor/sys/waiter.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>

#include "metadata/base/error.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

constexpr size_t kManyTracees = 48;
constexpr unsigned kEventsPerSweep = 32;
constexpr unsigned kLongStreak = 8;
constexpr unsigned kStreakPerPeriod = 256;
constexpr long kSweepNanosecondsPerTracee = 2000;  // A sweep takes a few hundredths of this.
constexpr long kLongestSweepDelay = 20'000'000;
constexpr long kWakeNanoseconds = 200'000;

thread_local std::atomic<bool> timer_fired;

sigset_t ChildSignal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  return set;
}

void InstallHandlers() {
  struct sigaction action{};
  sigaction(SIGCHLD, &action, nullptr);
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) { Waiter::TakeOwnSignal(*info); };
  sigaction(SIGRTMAX, &action, nullptr);
}

// As process 1, the monitor inherits the zombies that a dead process had not waited for.
void ReapUntracedZombies() {
  siginfo_t info{};
  while (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0 &&
         info.si_pid != 0 && StatusField(Tracee(info.si_pid), "TracerPid") == "\t0") {
    waitpid(info.si_pid, nullptr, WNOHANG);
  }
}

}  // namespace

bool Waiter::TakeOwnSignal(const siginfo_t& info) {
  if (info.si_signo != SIGRTMAX || info.si_code != SI_TIMER) return false;
  timer_fired = true;
  return true;
}

Waiter::Waiter() {
  static std::once_flag has_handlers;
  std::call_once(has_handlers, InstallHandlers);
  sigset_t signals = ChildSignal();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMAX);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = gettid();
  event.sigev_signo = SIGRTMAX;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) throw SystemError("cannot make a timer");
}

Waiter::~Waiter() { timer_delete(timer_); }

// The timer repeats until Next has seen it, since it too may fire just before a wait begins.
void Waiter::SetTimer(long first_nanoseconds, long then_nanoseconds) const {
  const itimerspec setting{{0, then_nanoseconds}, {0, first_nanoseconds}};
  timer_settime(timer_, 0, &setting, nullptr);
}

void Waiter::Wake() const { SetTimer(kWakeNanoseconds, kWakeNanoseconds); }

[[gnu::hot]] pid_t Waiter::Wait(pid_t tid, int flags, int& status) {
  // A background job waits for its own children. __WCLONE leaves out all but this thread's tracees.
  flags |= __WNOTHREAD | (is_shared_ ? __WCLONE : __WALL);
  // waitpid would make this a cancellation point, for which a threaded process pays at each stop.
  if (held_pid_ == 0) return syscall(SYS_wait4, tid, &status, flags, nullptr);
  if (is_holding_death_) return 0;
  siginfo_t info{};
  if (waitid(tid == -1 ? P_ALL : P_PID, tid, &info, WEXITED | WNOWAIT | flags) != 0) return -1;
  if (info.si_pid == 0) return 0;
  if (info.si_pid != held_pid_ || info.si_code == CLD_TRAPPED) {
    const pid_t found = waitpid(info.si_pid, &status, __WALL | WNOHANG);
    return std::max(found, 0);
  }
  is_holding_death_ = true;
  status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
  return held_pid_;
}

void Waiter::ReleaseDeath() {
  if (std::exchange(is_holding_death_, false)) waitpid(held_pid_, nullptr, __WALL | WNOHANG);
  held_pid_ = 0;
}

[[gnu::hot]] bool Waiter::Collect(pid_t tid, int flags) {
  int status = 0;
  const pid_t found = Wait(tid, flags, status);
  if (found < 0 && errno == ECHILD && tid == -1) finished_ = !is_shared_;
  if (found <= 0) return false;
  const WaitEvent event{found, status};
  saw_death_ |= event.ended();
  // exec in another thread ends the leader without an event, and takes over its id.
  if (event.ptrace_event() == PTRACE_EVENT_EXEC) {
    std::erase_if(
        ready_, [&](const WaitEvent& earlier) { return earlier.tid == found && !earlier.ended(); });
  }
  ready_.push_back(event);
  return true;
}

bool Waiter::Sweep() {
  since_sweep_ = 0;
  while (Collect(-1, WNOHANG)) {
  }
  if (is_shared_ && std::exchange(saw_death_, false)) ReapUntracedZombies();
  return !ready_.empty();
}

[[gnu::hot]] void Waiter::WaitAmongFew() {
  if (++since_sweep_ >= kEventsPerSweep && Sweep()) return;
  errno = 0;
  if (!Collect(-1, 0) && errno == ECHILD && is_shared_) pause();
}

void Waiter::WaitAmongMany(size_t tracees) {
  if (streak_ >= kLongStreak) {
    ScheduleSweep(tracees);
    // The timer ends this wait too. A whole period without an event means the thread is quiet.
    if (Collect(recent_[0], 0)) {
      ++since_sweep_;
    } else if (since_sweep_ == 0 || errno != EINTR) {
      streak_ = 0;
    }
    return;
  }
  // The thread that was resumed last has hardly run yet, but the one before it may have stopped.
  if (recent_[1] != 0 && !Collect(recent_[1], WNOHANG)) recent_[1] = 0;
  if (ready_.empty()) {
    const sigset_t signals = ChildSignal();
    siginfo_t info{};
    if (sigwaitinfo(&signals, &info) < 0) return;
    if (info.si_pid > 0) Collect(info.si_pid, WNOHANG);
  }
  ScheduleSweep(tracees);
}

void Waiter::ScheduleSweep(size_t tracees) {
  if (sweep_scheduled_) return;
  sweep_scheduled_ = true;
  // The longer the others have had nothing to report, the more seldom they are asked.
  const long per_tracee = kSweepNanosecondsPerTracee * (1 + (streak_ / kStreakPerPeriod));
  const long delay = std::min<long>(tracees * per_tracee, kLongestSweepDelay);
  SetTimer(delay, delay);
}

[[gnu::hot]] std::optional<WaitEvent> Waiter::Next(size_t tracees) {
  if (timer_fired) {
    SetTimer(0, 0);
    timer_fired = sweep_scheduled_ = false;
    Sweep();
    return std::nullopt;  // The caller may have been asked to wake.
  }
  if (ready_.empty())
    tracees < kManyTracees || is_shared_ ? WaitAmongFew() : WaitAmongMany(tracees);
  return ready_.empty() ? std::nullopt : std::optional(TakeReady());
}

[[gnu::hot]] WaitEvent Waiter::TakeReady() {
  const WaitEvent event = ready_.front();
  ready_.pop_front();
  streak_ = event.tid == recent_[0] ? streak_ + 1 : 0;
  if (event.tid != recent_[0]) recent_ = {event.tid, recent_[0]};
  return event;
}

// Waiting for the one thread alone could hang: a leader's death is held back until the deaths of
// the other threads have been collected.
WaitEvent Waiter::NextOf(pid_t tid) {
  for (const WaitEvent& event : ready_) {
    if (event.tid == tid) throw TraceeGone();
  }
  while (!Collect(-1, 0) || ready_.back().tid != tid) {
    if (finished_) throw TraceeGone();
    if (is_holding_death_) ReleaseDeath();
  }
  const WaitEvent event = ready_.back();
  if (event.ended() || event.ptrace_event() == PTRACE_EVENT_EXEC) throw TraceeGone();
  ready_.pop_back();
  return event;
}

WaitEvent Waiter::AnyNextOf(pid_t tid) {
  WaitEvent event{tid, SIGKILL};
  TEMP_FAILURE_RETRY(waitpid(tid, &event.status, __WALL | __WNOTHREAD));
  return event;
}

}  // namespace bastion::monitor
