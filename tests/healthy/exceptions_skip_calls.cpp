// Exceptions pass over calls, cross libc and threads, and run destructors that make calls.
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <vector>

#include "check.h"

namespace {

struct Noisy {
  ~Noisy() { MAP_AND_TOUCH(4096, PROT_READ); }
};

[[gnu::noinline]] void Fail(int depth) {
  const Noisy noisy;
  if (depth == 0) CHECK(std::vector<int>().at(1) == 0);
  Fail(depth - 1);
  CREATE_AND_CHMOD("never", 0600);
}

int Compare(const void* /*first*/, const void* /*second*/) {
  try {
    Fail(2);
  } catch (...) {
    CREATE_AND_CHMOD("rethrown", 0600);
    throw;
  }
  return 0;
}

template <typename Work>
void ExpectFailure(Work work) {
  try {
    work();
    CHECK(false);
  } catch (const std::out_of_range&) {
    MAP_AND_TOUCH(8192, PROT_READ);
  }
}

}  // namespace

int main() {
  static const Noisy kAtExit;
  std::vector<int> items(2);
  ExpectFailure([&] { std::qsort(items.data(), items.size(), sizeof(int), Compare); });
  ExpectFailure([] {
    std::async(std::launch::async, [] {
      thread_local const Noisy kAtThreadExit;
      Fail(1);
    }).get();
  });
  puts("ok");
}
