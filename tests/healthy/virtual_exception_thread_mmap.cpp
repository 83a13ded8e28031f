// Reaches mmap through virtual calls, during and after exception unwinding, and
// in std::thread. The callers are thunks, landing pads and C++ runtime frames.
#include <sys/mman.h>
#include <unistd.h>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "check.h"

static std::atomic<size_t> mapped_pages{0};

static void use_pages(size_t pages) {
  void* area =
      mmap(nullptr, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(area != MAP_FAILED);
  static_cast<volatile char*>(area)[pages * 4096 - 1] = 1;
  CHECK(munmap(area, pages * 4096) == 0);
  mapped_pages += pages;
}

struct Named {
  virtual ~Named() = default;
};
struct Job {
  virtual ~Job() = default;
  virtual void run(size_t pages) = 0;
};
struct Succeeding : Named, Job {
  void run(size_t pages) override { use_pages(pages); }
};
struct Failing : Job {
  struct Cleanup {
    size_t pages;
    ~Cleanup() { use_pages(pages); }
  };
  void run(size_t pages) override {
    Cleanup cleanup{pages * 2};
    throw std::runtime_error("job failed");
  }
};

static void run_jobs(size_t pages) {
  Succeeding succeeding;
  Failing failing;
  Job* volatile jobs[] = {&succeeding, &failing};
  for (Job* job : jobs) {
    try {
      job->run(pages);
    } catch (const std::runtime_error&) {
      use_pages(pages * 4);
    }
  }
}

int main() {
  std::thread first(run_jobs, 10), second([] { run_jobs(100); });
  run_jobs(1);
  first.join();
  second.join();
  CHECK(mapped_pages == 777);
  puts("ok");
  return 0;
}
