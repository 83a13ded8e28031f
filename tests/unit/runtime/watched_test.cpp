#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace {

constexpr uint64_t kField = 9;

// Real memory, since these functions read what they describe.
class WatchedTest : public testing::Test {
 protected:
  static constexpr size_t kSize = 3 * SHADOW_PAGE_SIZE;

  void SetUp() override {
    __bastion_start();
    void* mapped = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bytes_ = static_cast<uint8_t*>(mapped);
  }
  void TearDown() override {
    __bastion_unmapped(bytes_, kSize);
    munmap(bytes_, kSize);
  }

  bool IsDamaged(size_t at, size_t size) const {
    return __bastion_watched_damaged(bytes_ + at, size) != 0;
  }
  bool FieldHolds(size_t at) const {
    return ctx_read_mem(bytes_ + at, 1, bytes_[at], kField) == bytes_[at];
  }

  uint8_t* bytes_ = nullptr;
};

TEST_F(WatchedTest, OnlyWatchedBytesCanBeDamaged) {
  __bastion_watch(bytes_, 8);
  bytes_[8] = 1;
  EXPECT_FALSE(IsDamaged(0, 16));
  bytes_[7] = 1;
  EXPECT_TRUE(IsDamaged(0, 16));
  __bastion_update(bytes_ + 7, 1, 1);
  EXPECT_FALSE(IsDamaged(0, 16));
}

TEST_F(WatchedTest, AnUnnamedWriteLeavesAFieldAlone) {
  ctx_write_mem(bytes_, 1, 0, kField);
  bytes_[0] = 1;
  __bastion_update(bytes_, 1, 1);
  __bastion_refresh(bytes_, 1, 0);
  EXPECT_FALSE(FieldHolds(0));
}

TEST_F(WatchedTest, ACopiedByteCarriesItsDamage) {
  __bastion_watch(bytes_, 2);
  bytes_[1] = bytes_[0] = 1;
  __bastion_update_copied(bytes_ + 1, bytes_);
  EXPECT_TRUE(IsDamaged(1, 1));
}

// Whatever their sizes and overlap, copies move damage exactly as memmove moves bytes.
TEST_F(WatchedTest, MovesFollowAModel) {
  std::mt19937 random(1);
  std::vector<uint8_t> is_damaged(kSize);
  __bastion_watch(bytes_, kSize);
  for (int round = 0; round < 300; ++round) {
    const size_t size = random() % (round % 2 == 0 ? 40 : 5000);
    const size_t from = random() % (kSize - size - 20);
    const size_t to = round % 3 == 0 ? from + (random() % 20) : random() % (kSize - size);
    const size_t hit = from + (size / 2);
    if (is_damaged[hit] == 0) ++bytes_[hit];
    is_damaged[hit] = 1;
    std::memmove(bytes_ + to, bytes_ + from, size);
    std::memmove(&is_damaged[to], &is_damaged[from], size);
    __bastion_move_bytes(bytes_ + to, bytes_ + from, size);
    for (size_t i = 0; i < kSize; ++i) ASSERT_EQ(IsDamaged(i, 1), is_damaged[i] != 0) << round;
  }
}

TEST_F(WatchedTest, ZerosServeAFieldAndStayWatched) {
  __bastion_watch(bytes_, 4);
  EXPECT_FALSE(FieldHolds(0));
  __bastion_adopt_zeros(bytes_, 8);
  EXPECT_TRUE(FieldHolds(0) && FieldHolds(7));
  bytes_[0] = 1;
  EXPECT_TRUE(IsDamaged(0, 1));
}

// The marks of the strips let operations pass over most of this, and must hide no entry from them.
TEST_F(WatchedTest, SparseEntriesFollowAModel) {
  enum Kind : uint8_t { kNone, kInField, kWatched };
  std::mt19937 random(2);
  std::vector<Kind> kinds(kSize);
  for (int round = 0; round < 1500; ++round) {
    const size_t size = 1 + (random() % (round % 2 == 0 ? 300 : 5000));
    const size_t to = random() % (kSize - size);
    const size_t from = random() % (kSize - size);
    switch (random() % 6) {
      case 0:
        ctx_write_mem(bytes_ + to, 1, bytes_[to] = 1, kField);
        kinds[to] = kInField;
        break;
      case 1:
        __bastion_watch(bytes_ + to, 1);
        kinds[to] = kWatched;
        break;
      case 2:
        std::memset(bytes_ + to, 0, size);
        __bastion_adopt_zeros(bytes_ + to, size);
        std::replace(&kinds[to], &kinds[to + size], kNone, kInField);
        break;
      case 3:
        std::memset(bytes_ + to, 0, size);
        __bastion_erase(bytes_ + to, size);
        std::fill_n(&kinds[to], size, kNone);
        break;
      default: {
        std::memmove(bytes_ + to, bytes_ + from, size);
        __bastion_move_struct(bytes_ + to, bytes_ + from, size);
        const std::vector<Kind> moved(&kinds[from], &kinds[from + size]);
        for (size_t i = 0; i < size; ++i)
          kinds[to + i] = kinds[to + i] == kWatched ? kWatched : moved[i];
      }
    }
    for (size_t i = 0; i < kSize && round % 10 == 0; ++i) {
      __bastion_update(bytes_ + i, 1, 9);
      ASSERT_EQ(IsDamaged(i, 1), kinds[i] == kWatched) << round;
      __bastion_refresh(bytes_ + i, 1, 0);
      ASSERT_TRUE(kinds[i] == kWatched ? !IsDamaged(i, 1) : FieldHolds(i) == (kinds[i] == kInField))
          << round;
    }
  }
}

TEST_F(WatchedTest, SharedMemoryKeepsNoEntriesUntilItIsUnmapped) {
  __bastion_mapped(bytes_, kSize, MAP_SHARED);
  __bastion_adopt_zeros(bytes_, kSize);
  ctx_write_mem(bytes_, 1, 0, kField);
  bytes_[0] = 1;
  EXPECT_TRUE(FieldHolds(0));
  __bastion_unmapped(bytes_, kSize);
  EXPECT_FALSE(FieldHolds(0));
}

}  // namespace
