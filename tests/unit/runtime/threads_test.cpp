// Threads that use the table at once.
#include <atomic>
#include <thread>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

using ThreadsTest = RuntimeTest;

constexpr uint64_t kThreads = 4;

void Race(const std::function<void(uint64_t)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint64_t id = 0; id < kThreads; ++id) threads.emplace_back(body, id);
}

TEST_F(ThreadsTest, ThoseThatRaceForALeafLoseNothing) {
  constexpr uint64_t kPages = 2000;
  const auto word = [&](uint64_t page, uint64_t id) { return bytes_ + (page * kPage) + (id * 8); };
  InChild([&] {
    Race([&](uint64_t id) {
      for (uint64_t page = 0; page < kPages; ++page) ctx_write_mem(word(page, id), 8, page, kField);
    });
    for (uint64_t i = 0; i < kThreads * kPages; ++i) {
      const uint8_t* at = word(i / kThreads, i % kThreads);
      ASSERT_EQ(At<uint64_t>(OffsetOf(at)), i / kThreads);
      ASSERT_TRUE(ClassAt(at) == kField && IsInFilter(at));
    }
  });
}

TEST_F(ThreadsTest, ThoseThatShareALineLeaveEachOtherAlone) {
  InChild([&] {
    Race([&](uint64_t id) {
      const uint8_t* own = bytes_ + (id * 3);
      for (uint64_t round = 0; round < 20'000; ++round) {
        ctx_write_mem(own, 3, round, kField);
        ctx_read_mem(own, 3, round, Only(kField) | BASTION_NEEDS_ENTRY);
        ASSERT_TRUE(IsInFilter(own));
        __bastion_forget(own, 3);
      }
    });
    EXPECT_TRUE(Damage().empty());
  });
}

TEST_F(ThreadsTest, ATrimTakesNoEntryThatIsBeingMade) {
  InChild([&] {
    std::atomic<bool> is_done = false;
    Race([&](uint64_t id) {
      for (int trims = 0; id == 0 && trims < 50; ++trims) {
        Unlocked([](shadow_header& header) { header.forgotten = BASTION_LARGEST_TRACKED; });
        __bastion_trim();
      }
      if (id == 0) is_done = true;
      const uint8_t* own = bytes_ + (id * kPage);
      while (!is_done) {
        ctx_write_mem(own, 1, 7, kField);
        ASSERT_TRUE(ClassAt(own) == kField && ValueAt(own) == 7);
        __bastion_forget(own, 1);
      }
    });
    EXPECT_GT(Header().sweeps, 0U);
  });
}

}  // namespace
}  // namespace bastion
