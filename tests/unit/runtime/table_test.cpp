#include <asm/prctl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

extern "C" const bool bastion_in_library = false;
// Where the machine has keys, a write that forgets to unlock the table then faults.
extern "C" const bool bastion_locks_table = true;

namespace {

constexpr uint64_t kPage = SHADOW_PAGE_SIZE;
constexpr uint64_t kClass = 7;

// The table never touches the memory that it mirrors, so any address serves as a key.
const void* Key(uint64_t offset) { return reinterpret_cast<const void*>(0x100000000000 + offset); }

bool Holds(const void* address, uint64_t size, uint64_t value, uint64_t shadow_class = kClass) {
  return ctx_read_mem(address, size, value, shadow_class) == value;
}

class TableTest : public testing::Test {
 protected:
  void SetUp() override {
    __bastion_start();
    syscall(SYS_arch_prctl, ARCH_GET_GS, &header_);
    __bastion_erase(Key(0), 4096 * kPage);
  }

  // The table as the monitor reads it: from its base, by the layout alone.
  template <typename T>
  T At(uint64_t offset) const {
    T value;
    std::memcpy(&value, reinterpret_cast<const char*>(header_) + offset, sizeof value);
    return value;
  }

  uint64_t OffsetOf(const void* key) const {
    const auto address = reinterpret_cast<uint64_t>(key);
    const auto directory = At<uint32_t>(shadow_top_entry(address));
    return shadow_value_offset(At<uint32_t>(shadow_directory_entry(directory, address)), address);
  }

  const volatile shadow_header& header() const { return *header_; }

 private:
  const shadow_header* header_ = nullptr;
};

TEST_F(TableTest, LiesInItsWindowAndStartsOnlyOnce) {
  EXPECT_EQ(header().magic, SHADOW_MAGIC);
  EXPECT_GE(header().base, SHADOW_WINDOW_START);
  EXPECT_LE(header().base + SHADOW_MAX_SIZE, SHADOW_WINDOW_END);
  ctx_write_mem(Key(0), 4, 99, kClass);
  __bastion_start();
  EXPECT_TRUE(Holds(Key(0), 4, 99));
}

TEST_F(TableTest, GivesWhatWasWrittenWhateverWasLoaded) {
  for (const uint64_t size : {1, 2, 3, 4, 8}) {
    const uint64_t value = 0x1122334455667788 >> (64 - size * 8);
    for (const uint64_t offset : {uint64_t{16}, kPage - 1}) {
      ctx_write_mem(Key(offset), size, value, kClass);
      EXPECT_EQ(ctx_read_mem(Key(offset), size, 0, kClass), value) << size << " at " << offset;
    }
  }
}

TEST_F(TableTest, MissingOrWrongClassBytesNeverMatch) {
  EXPECT_FALSE(Holds(Key(0), 8, 0));
  ctx_write_mem(Key(0), 4, 5, kClass);
  EXPECT_FALSE(Holds(Key(0), 4, 5, kClass + 1));
  EXPECT_FALSE(Holds(Key(0), 8, 5));
  EXPECT_EQ(static_cast<uint32_t>(ctx_read_mem(Key(0), 8, 0, kClass)), 5U);
}

TEST_F(TableTest, AnyClassServesAllButBindings) {
  __bastion_fill(Key(0), 0, 8, SHADOW_CLASS_ANY);
  EXPECT_TRUE(Holds(Key(0), 8, 0));
  EXPECT_FALSE(Holds(Key(0), 8, 0, SHADOW_CLASS_BINDING));
}

TEST_F(TableTest, ZeroFilledPagesShareALeafUntilWritten) {
  __bastion_fill(Key(0), 0, 3 * kPage, SHADOW_CLASS_ANY);
  EXPECT_EQ(OffsetOf(Key(0)), OffsetOf(Key(kPage)));
  ctx_write_mem(Key(8), 8, 1, kClass);
  EXPECT_TRUE(Holds(Key(0), 8, 0));
  EXPECT_TRUE(Holds(Key(8), 8, 1));
  EXPECT_TRUE(Holds(Key(kPage + 8), 8, 0));
}

TEST_F(TableTest, CopyDoesNotLaunder) {
  char source[8] = "/bin/ls";
  char target[8];
  __bastion_record(source, source, sizeof source, kClass);
  EXPECT_EQ(__bastion_damaged(source, sizeof source, kClass), 0U);
  source[5] = 's';
  std::memcpy(target, source, sizeof target);
  __bastion_copy(target, source, sizeof target);
  EXPECT_EQ(__bastion_damaged(target, sizeof target, kClass), 1U);
}

TEST_F(TableTest, FailedReadRecordsNothing) {
  const char buffer[4] = {};
  __bastion_erase(buffer, sizeof buffer);
  __bastion_record(buffer, buffer, -1, kClass);
  EXPECT_EQ(__bastion_damaged(buffer, 1, kClass), 1U);
}

TEST_F(TableTest, RangesBehaveLikeAnArray) {
  constexpr int kMissing = -1;
  constexpr uint64_t kSize = 5 * kPage;
  std::vector<int> model(kSize, kMissing);
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const uint64_t size = random() % (2 * kPage);
    const uint64_t to = random() % (kSize - size);
    const uint64_t from = random() % (kSize - size);
    const int byte = static_cast<int>(random() % 3);
    if (round % 3 == 0) {
      __bastion_fill(Key(to), byte, size, SHADOW_CLASS_ANY);
      std::fill_n(&model[to], size, byte);
    } else if (round % 9 == 1) {
      __bastion_erase(Key(to), size);
      std::fill_n(&model[to], size, kMissing);
    } else {
      __bastion_copy(Key(to), Key(from), size);
      std::memmove(&model[to], &model[from], size * sizeof(int));
    }
    for (uint64_t i = round % 7; i < kSize; i += 7) {
      const uint64_t offset = OffsetOf(Key(i));
      const bool is_present = At<uint8_t>(offset + kPage) != SHADOW_CLASS_NONE;
      ASSERT_EQ(is_present ? At<uint8_t>(offset) : kMissing, model[i]) << "round " << round;
    }
  }
}

TEST_F(TableTest, GrowsAndReusesWhatIsErased) {
  const auto fill = [] {
    for (uint64_t page = 0; page < 3000; ++page) ctx_write_mem(Key(page * kPage), 8, page, kClass);
  };
  fill();
  EXPECT_TRUE(Holds(Key(2999 * kPage), 8, 2999));
  const uint64_t claimed = header().claimed;
  EXPECT_GE(claimed, 3000U * SHADOW_LEAF_UNITS);
  __bastion_erase(Key(0), 3000 * kPage);
  EXPECT_FALSE(Holds(Key(kPage), 8, 1));
  fill();
  EXPECT_EQ(header().claimed, claimed);
}

TEST_F(TableTest, ThreadsThatRaceForALeafLoseNothing) {
  constexpr uint64_t kThreads = 4;
  constexpr uint64_t kPages = 2000;
  const auto key = [](uint64_t page, uint64_t thread) {
    return Key((page * kPage) + (thread * 8));
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (uint64_t id = 0; id < kThreads; ++id) {
      threads.emplace_back([&key, id] {
        for (uint64_t page = 0; page < kPages; ++page)
          ctx_write_mem(key(page, id), 8, page, kClass);
      });
    }
  }
  for (uint64_t i = 0; i < kThreads * kPages; ++i) {
    ASSERT_TRUE(Holds(key(i / kThreads, i % kThreads), 8, i / kThreads));
  }
}

TEST_F(TableTest, ForkedChildHasACopy) {
  ctx_write_mem(Key(0), 8, 1, kClass);
  const pid_t child = fork();
  if (child == 0) {
    const bool inherited = Holds(Key(0), 8, 1);
    ctx_write_mem(Key(0), 8, 2, kClass);
    _exit(inherited ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(Holds(Key(0), 8, 1));
}

TEST_F(TableTest, ExhaustionEndsTheProcess) {
  const auto exhaust = [] {
    const rlimit nothing{0, 0};
    setrlimit(RLIMIT_AS, &nothing);
    for (uint64_t page = 0;; ++page) ctx_write_mem(Key(page * kPage), 1, 0, kClass);
  };
  EXPECT_EXIT(exhaust(), testing::ExitedWithCode(125), "");
}

TEST_F(TableTest, StampLeadsToTheBindingRecord) {
  ctx_bind_mem_2(Key(0), 11, 12);
  __bastion_stamp(Key(200), Key(0), 5);
  const auto stamp = At<shadow_stamp>(OffsetOf(Key(200)));
  EXPECT_EQ(stamp.binding, 5U);
  const auto slot = At<shadow_slot>(OffsetOf(Key(200 - stamp.distance + sizeof(shadow_slot))));
  EXPECT_EQ(slot.expected, 11U);
  EXPECT_EQ(slot.passed, 12U);
  __bastion_unstamp(Key(200));
  EXPECT_EQ(At<uint8_t>(OffsetOf(Key(200)) + kPage), SHADOW_CLASS_NONE);
}

TEST_F(TableTest, DifferenceIsTakenOnceAndByItsOwnThread) {
  __bastion_post(3, 0x40);
  std::thread([] { EXPECT_EQ(__bastion_take(3), 0U); }).join();
  EXPECT_EQ(__bastion_take(3), 0x40U);
  EXPECT_EQ(__bastion_take(3), 0U);
}

TEST_F(TableTest, ReaderNoticesOnlyAnOverlappingWrite) {
  const int variable = 0;
  EXPECT_EQ(__bastion_read_overlapped(&variable, __bastion_begin_read(&variable)), 0U);
  const uint64_t read = __bastion_begin_read(&variable);
  __bastion_end_write(&variable, sizeof variable, kClass, __bastion_begin_write(&variable));
  EXPECT_EQ(__bastion_read_overlapped(&variable, read), 1U);
}

}  // namespace
