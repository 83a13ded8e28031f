#include "monitor/trace/helpers.h"

#include <algorithm>
#include <future>
#include <map>
#include <thread>
#include <utility>

#include "metadata/base/child_process.h"
#include "monitor/process/handover.h"
#include "monitor/trace/call_stop.h"

namespace bastion::monitor {

struct Helper {
  struct Traced {
    Task* task;
    bool is_wanted_back = false;
  };

  std::thread thread;
  std::unique_ptr<Waiter> waiter;
  std::unique_ptr<StopBuffers> buffers;
  std::map<pid_t, Traced> traced;  // Only the helper's own thread uses this.
  // These need the lock.
  std::map<pid_t, std::chrono::steady_clock::time_point> busy_until;
  std::vector<std::function<void()>> errands;
  bool must_end = false;
};

namespace {

using std::chrono::steady_clock;

// A task is busy if it makes this many stops within the period.
constexpr uint32_t kStopsOfBusyTask = 1024;
constexpr std::chrono::milliseconds kBusyPeriod{250};
// Beside helpers the main thread has to ask about all its tasks at each wait.
constexpr size_t kMostTasksBesideHelpers = 512;

bool CompletesRound(Task& task) { return ++task.stops % kStopsOfBusyTask == 0; }

size_t LoadOf(const Helper& helper) {
  const auto now = steady_clock::now();
  return std::ranges::count_if(helper.busy_until,
                               [&](const auto& each) { return each.second > now; });
}

bool MayLeaveMainThread(const Session& session, const Task& task) {
  const Process& process = *task.process;
  return task.space->is_protected && task.space->sharers == 1 && process.pid == task.tracee.tid() &&
         !task.stands_in_for_parent && !task.is_stepping() && !process.unchecked[SYS_execve] &&
         !process.unchecked[SYS_execveat] && !session.tasks.IsFreezable(process.pid) &&
         !session.pause.is_active() && session.tasks.size() <= kMostTasksBesideHelpers;
}

}  // namespace

Helpers::Helpers(Session& session, Handler handle)
    : session_(session), handle_(std::move(handle)), main_buffers_{session.waiter} {}

Helpers::~Helpers() {
  for (const std::unique_ptr<Helper>& helper : helpers_) {
    const std::scoped_lock held(lock_);
    helper->must_end = true;
    helper->waiter->Wake();
  }
  for (const std::unique_ptr<Helper>& helper : helpers_) helper->thread.join();
}

[[gnu::hot]] StopBuffers& Helpers::BuffersOf(const Task& task) {
  return task.helper != nullptr ? *task.helper->buffers : main_buffers_;
}

void Helpers::CountProcesses(int change) {
  processes_ += change;
  session_.waiter.ShareTracees(processes_ != 0);
}

// False if the kernel has no thread or timer to spare.
bool Helpers::StartHelper() {
  auto helper = std::make_unique<Helper>();
  std::packaged_task<void()> set_up([&own = *helper] {
    own.waiter = std::make_unique<Waiter>();
    own.waiter->ShareTracees(true);
    own.buffers = std::make_unique<StopBuffers>(*own.waiter);
  });
  std::future<void> is_set_up = set_up.get_future();
  const sigset_t mask = BlockAllSignals();
  try {
    helper->thread = std::thread([this, &own = *helper, set_up = std::move(set_up)]() mutable {
      set_up();
      if (own.buffers) Serve(own);
    });
    is_set_up.get();
    helpers_.push_back(std::move(helper));
  } catch (const std::exception&) {
    if (helper->thread.joinable()) helper->thread.join();
  }
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  return helper == nullptr;
}

Helper* Helpers::LeastBusy() {
  const auto found =
      std::ranges::min_element(helpers_, {}, [](const auto& helper) { return LoadOf(*helper); });
  Helper* least = found != helpers_.end() ? found->get() : nullptr;
  const bool is_free = least != nullptr && LoadOf(*least) == 0;
  if (!is_free && helpers_.size() < UsableCores() && StartHelper()) return helpers_.back().get();
  return least;
}

[[gnu::hot]] bool Helpers::TakeIfBusy(Task& task) {
  if (task.helper != nullptr || !CompletesRound(task)) return false;
  const pid_t tid = task.tracee.tid();
  const auto now = steady_clock::now();
  if (now - std::exchange(task.round_began, now) > kBusyPeriod) return false;
  // A process that is the only busy one gains nothing from a helper.
  const bool is_alone =
      (busy_ == tid || busy_until_ < now) &&
      std::ranges::all_of(helpers_, [](auto& each) { return LoadOf(*each) == 0; });
  busy_ = tid;
  busy_until_ = now + kBusyPeriod;
  if (is_alone || UsableCores() < 2 || !MayLeaveMainThread(session_, task)) return false;
  Helper* helper = LeastBusy();
  const auto handover = helper != nullptr ? Handover::Begin(task, true) : std::nullopt;
  if (!handover) return false;
  task.helper = helper;
  CountProcesses(1);
  ++session_.reporter.counts().handovers;
  helper->busy_until[tid] = busy_until_;
  helper->errands.emplace_back([this, helper, &task, handover] {
    helper->traced[task.tracee.tid()] = {&task};
    OnEvent(*helper, handover->Complete(*helper->waiter));
  });
  helper->waiter->Wake();
  return true;
}

void Helpers::GiveBack(Task& task, const WaitEvent& event) {
  const auto handover = Handover::Begin(task, event.ptrace_event() == PTRACE_EVENT_SECCOMP);
  if (!handover) {
    task.tracee.ConfirmStopped();
    session_.reporter.Say("killed process " + std::to_string(event.tid) +
                          ", which the monitor is no longer allowed to seize");
    return session_.enforcer.KillUnprotectable(task);
  }
  task.helper->traced.erase(event.tid);
  task.helper->busy_until.erase(event.tid);
  AskMainThread([this, &task, handover] {
    const WaitEvent next = handover->Complete(session_.waiter);
    task.helper = nullptr;
    CountProcesses(-1);
    handle_(next);
  });
}

void Helpers::AskMainThread(Errand errand) {
  main_errands_.push_back(std::move(errand));
  session_.waiter.Wake();
}

[[gnu::hot]] void Helpers::Attend() {
  if (helpers_.empty()) return;
  for (const Errand& errand : std::exchange(main_errands_, {})) errand();
  if (!session_.pause.is_active()) return;
  for (const std::unique_ptr<Helper>& helper : helpers_) {
    const auto is_awaited = [&](const auto& each) { return session_.pause.Awaits(each.first); };
    if (std::ranges::any_of(helper->busy_until, is_awaited)) helper->waiter->Wake();
  }
}

void Helpers::RunErrands(Helper& helper) {
  for (const Errand& errand : std::exchange(helper.errands, {})) errand();
  for (auto& [tid, traced] : helper.traced) {
    if (session_.pause.Awaits(tid) && !std::exchange(traced.is_wanted_back, true))
      traced.task->tracee.TryInterrupt();
  }
}

void Helpers::OnEvent(Helper& helper, const WaitEvent& event) try {
  if (event.ended()) {
    helper.traced.erase(event.tid);
    helper.busy_until.erase(event.tid);
    return AskMainThread([this, event] {
      CountProcesses(-1);
      handle_(event);
    });
  }
  const Helper::Traced traced = helper.traced.at(event.tid);
  const int kind = event.ptrace_event();
  const bool may_move = kind == PTRACE_EVENT_SECCOMP || kind == PTRACE_EVENT_STOP;
  if (may_move && (traced.is_wanted_back || session_.pause.Awaits(event.tid)))
    return GiveBack(*traced.task, event);
  const bool was_frozen = session_.tasks.frozen() != 0;
  handle_(event);
  // Only the main thread can stop the first process, or stop with it for job control.
  if (kind == PTRACE_EVENT_STOP || (!was_frozen && session_.tasks.frozen() != 0))
    AskMainThread([this] { session_.tasks.InterruptFrozen(); });
} catch (const TraceeGone&) {
  return;  // Its death is the next thing that it reports.
}

[[gnu::hot]] void Helpers::Serve(Helper& helper) try {
  while (true) {
    const std::optional<WaitEvent> event = helper.waiter->Next(0);
    const auto found = event ? helper.traced.find(event->tid) : helper.traced.end();
    const bool is_call =
        found != helper.traced.end() && event->ptrace_event() == PTRACE_EVENT_SECCOMP;
    const bool completes_round = is_call && CompletesRound(*found->second.task);
    if (is_call && !completes_round && !found->second.is_wanted_back &&
        RepeatVerdict(session_, *found->second.task, *helper.buffers)) {
      continue;
    }
    const std::scoped_lock held(lock_);
    if (helper.must_end) return;
    if (completes_round) {
      helper.busy_until[event->tid] = steady_clock::now() + kBusyPeriod;
      // The main thread will then choose a helper for it again.
      found->second.is_wanted_back |=
          LoadOf(helper) > 1 && LoadOf(helper) > LoadOf(*LeastBusy()) + 1;
    }
    if (found != helper.traced.end()) OnEvent(helper, *event);
    RunErrands(helper);
  }
} catch (...) {
  const std::scoped_lock held(lock_);
  AskMainThread([failure = std::current_exception()] { std::rethrow_exception(failure); });
}

}  // namespace bastion::monitor
