#include "monitor/trace/signal_relay.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

using std::chrono::steady_clock;

constexpr std::chrono::milliseconds kSameSendingWindow{100};
constexpr int kPendingAttempts = 20;
constexpr useconds_t kStepMicroseconds = 100;

// Written by the handler, which blocks every signal, and read by the main loop.
std::array<siginfo_t, 1024> received;
std::atomic<size_t> received_count;
std::atomic<size_t> passed_count;
std::atomic_flag is_receiving;
const Waiter* sleeper;

bool IsFault(const siginfo_t& info) {
  const int signal = info.si_signo;
  return info.si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                              signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS);
}

void Receive(int signal, siginfo_t* info, void* /*context*/) {
  if (Waiter::TakeOwnSignal(*info)) return;
  const int saved = errno;
  if (IsFault(*info)) {
    std::signal(signal, SIG_DFL);
    raise(signal);
  } else {
    // A helper takes SIGRTMAX too, so two threads may be here at once.
    while (is_receiving.test_and_set()) {
    }
    if (received_count - passed_count < received.size()) {
      received[received_count % received.size()] = *info;
      ++received_count;
    }
    is_receiving.clear();
    if (sleeper != nullptr) sleeper->Wake();
  }
  errno = saved;
}

bool IsStopSignal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool IsPending(pid_t pid, int signal) {
  const uint64_t pending = std::strtoull(StatusField(Tracee(pid), "ShdPnd").c_str(), nullptr, 16);
  return (pending >> (signal - 1) & 1) != 0;
}

}  // namespace

void Forward(pid_t pid, const siginfo_t& info) {
  if (info.si_code == SI_QUEUE) {
    sigqueue(pid, info.si_signo, info.si_value);
  } else {
    kill(pid, info.si_signo);
  }
}

void CatchRelayedSignals(void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigfillset(&action.sa_mask);
  sigset_t caught;
  sigemptyset(&caught);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal == SIGCHLD) continue;
    if (sigaction(signal, &action, nullptr) == 0) sigaddset(&caught, signal);
  }
  sigprocmask(SIG_UNBLOCK, &caught, nullptr);
}

void SignalRelay::Start(const Waiter& waiter) {
  sleeper = &waiter;
  CatchRelayedSignals(Receive);
}

SignalRelay::~SignalRelay() { sleeper = nullptr; }

[[gnu::hot]] bool SignalRelay::has_work() { return received_count != passed_count; }

void SignalRelay::OnDelivery(const siginfo_t& info) {
  if (info.si_code == SI_USER && info.si_pid != getpid()) {
    deliveries_[info.si_signo] = {info.si_pid, steady_clock::now()};
  }
}

// The kernel signals a group's newest members first, so the program's copy is never behind ours:
// it is pending, or waits for the monitor at a stop, or has been delivered.
bool SignalRelay::HasArrivedAlready(pid_t program, const siginfo_t& info,
                                    const std::function<void()>& catch_up) {
  if (info.si_code != SI_USER || getpgid(program) != getpgrp()) return false;
  const int signal = info.si_signo;
  const auto delivered = [&] {
    const Delivery last = std::exchange(deliveries_[signal], {});
    return last.sender == info.si_pid && steady_clock::now() - last.time < kSameSendingWindow;
  };
  // A pending signal is given a moment to be taken, since only then does it show its sender.
  for (int attempt = 0; attempt < kPendingAttempts; ++attempt) {
    const bool pending = IsPending(program, signal);
    if (!pending) usleep(kStepMicroseconds);  // Taking a signal and stopping for it are two steps.
    catch_up();
    if (delivered()) return true;
    if (!pending) break;
    usleep(kStepMicroseconds);
  }
  return false;
}

bool SignalRelay::IsMeantFor(pid_t program, const siginfo_t& info) const {
  const int signal = info.si_signo;
  // The monitor's own SIGPIPE is not passed on, nor what the program sends to its group or parent.
  if (info.si_code <= 0) return info.si_pid != getpid() && !tasks_.Contains(info.si_pid);
  // From the kernel. A terminal signals a whole group, except that a hang-up goes to the leader.
  if (signal == SIGINT || signal == SIGQUIT) return getpgid(program) != getpgrp();
  if (signal == SIGHUP || signal == SIGCONT) return getsid(program) == getpid();
  return signal == SIGALRM;  // An alarm set before the monitor was started.
}

void SignalRelay::PassOn(const std::function<void()>& catch_up) {
  for (; has_work(); ++passed_count) {
    const siginfo_t info = received[passed_count % received.size()];
    const int signal = info.si_signo;
    if (IsStopSignal(signal)) stop_signal_ = signal;
    if (signal == SIGCONT) stop_signal_ = 0;
    const pid_t program = tasks_.MainProcess();
    if (program == 0 || !IsMeantFor(program, info)) continue;
    if (HasArrivedAlready(program, info, catch_up) || tasks_.MainProcess() != program) continue;
    Forward(program, info);
  }
}

void SignalRelay::OnGroupStop() {
  const int signal = std::exchange(stop_signal_, 0);
  if (signal == 0) return;
  struct sigaction usual{};
  struct sigaction relaying{};
  sigaction(signal, &usual, &relaying);
  raise(signal);
  sigaction(signal, &relaying, nullptr);
}

}  // namespace bastion::monitor
