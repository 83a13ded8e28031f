// Threads for the work that is slow or may have to wait, and their way back to the tracing thread.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "monitor/sys/waiter.h"

namespace bastion::monitor {

// The thread takes no signals, and nobody waits for it, so `work` must own all that it uses.
// False if the kernel refuses a thread.
bool RunInBackground(std::function<void()> work);

// On a thread of its own, or on the caller's if there is none to spare.
inline constexpr std::launch kAnyLaunch = std::launch::async | std::launch::deferred;

// How many cores the monitor may run on.
size_t UsableCores();

// Calls `work` with each number below `count`, and throws what one of the calls throws. No thread
// is left when it returns.
void ForEachOnAllCores(size_t count, const std::function<void(size_t)>& work);

// Copies share one queue of completions, which the tracing thread runs.
class BackgroundJobs {
 public:
  using Completion = std::function<void()>;

  // The waiter to wake for a completion. Null means that no more of them will be run.
  void SetWaiter(const Waiter* waiter);

  // Like RunInBackground, for a computation that does not throw and returns its completion.
  bool Start(std::function<Completion()> work);
  // For another thread: waits until the tracing thread has run `job`, and throws what that throws.
  void RunOnTracer(Completion job);

  bool has_finished() const { return shared_->has_finished; }
  void Complete();

 private:
  struct Shared {
    void Post(Completion completion);

    std::mutex mutex;
    const Waiter* waiter = nullptr;
    bool is_closed = false;
    std::vector<Completion> finished;
    std::atomic<bool> has_finished;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace bastion::monitor
