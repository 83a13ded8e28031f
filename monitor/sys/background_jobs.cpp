#include "monitor/sys/background_jobs.h"

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "metadata/base/child_process.h"
#include "metadata/base/error.h"

namespace bastion::monitor {
namespace {

constexpr int kLargestHeapBlock = 1 << 20;

// glibc raises these limits whenever a large block is freed, and then keeps up to 64 MiB at the top
// of each thread's heap, where malloc_trim does not look.
void FixMallocLimits() {
  mallopt(M_MMAP_THRESHOLD, kLargestHeapBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestHeapBlock);
}

}  // namespace

bool RunInBackground(std::function<void()> work) {
  const sigset_t before = BlockAllSignals();
  bool started = true;
  try {
    std::thread(std::move(work)).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

size_t UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
  return CPU_COUNT(&cores);
}

void ForEachOnAllCores(size_t count, const std::function<void(size_t)>& work) {
  FixMallocLimits();
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t number = next++; number < count; number = next++) work(number);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(UsableCores(), count))
    helpers.push_back(std::async(kAnyLaunch, take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

void BackgroundJobs::Shared::Post(Completion completion) {
  const std::scoped_lock lock(mutex);
  if (is_closed) return;
  finished.push_back(std::move(completion));
  has_finished = true;
  if (waiter != nullptr) waiter->Wake();
}

void BackgroundJobs::SetWaiter(const Waiter* waiter) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->waiter = waiter;
  shared_->is_closed = waiter == nullptr;
  if (shared_->is_closed) shared_->finished.clear();
}

bool BackgroundJobs::Start(std::function<Completion()> work) {
  FixMallocLimits();
  return RunInBackground([shared = shared_, work = std::move(work)]() mutable {
    Completion completion = std::exchange(work, {})();
    malloc_trim(0);
    shared->Post(std::move(completion));
  });
}

void BackgroundJobs::RunOnTracer(Completion job) try {
  auto task = std::make_shared<std::packaged_task<void()>>(std::move(job));
  std::future<void> result = task->get_future();
  shared_->Post([task = std::move(task)] { (*task)(); });
  result.get();
} catch (const std::future_error&) {
  throw Error(ErrorKind::kSystem, "the program has ended");
}

void BackgroundJobs::Complete() {
  std::unique_lock lock(shared_->mutex);
  const std::vector<Completion> finished = std::exchange(shared_->finished, {});
  shared_->has_finished = false;
  lock.unlock();
  for (const Completion& completion : finished) completion();
}

}  // namespace bastion::monitor
