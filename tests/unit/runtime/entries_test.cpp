// Making entries, ending them, and the filter that must never hide one.
#include <sys/mman.h>
#include <algorithm>
#include <array>
#include <random>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

using EntriesTest = RuntimeTest;

TEST_F(EntriesTest, AValueOfAnySizeMayCrossAPage) {
  for (uint64_t size = 1; size <= 8; ++size) {
    for (uint8_t* at : {bytes_ + 16, bytes_ + kLine - 1, bytes_ + (kSize / 2) - 1}) {
      ctx_write_mem(at, size, 0x0807060504030201, kPrivate);
      for (uint64_t i = 0; i < size; ++i) EXPECT_EQ(ValueAt(at + i), i + 1);
      EXPECT_EQ(ClassAt(at - 1), kNone);
      EXPECT_EQ(ClassAt(at + size - 1), kPrivate);
      EXPECT_EQ(ClassAt(at + size), kNone);
      EXPECT_TRUE(IsInFilter(at + size - 1));
    }
  }
}

TEST_F(EntriesTest, AFailedReadOrANullPointerMakesNone) {
  __bastion_track(bytes_, -1, kPrivate);
  __bastion_track_written(bytes_, -1, kBuffer);
  __bastion_track(nullptr, 8, kPrivate);
  EXPECT_EQ(ClassAt(bytes_), kNone);
  EXPECT_EQ(ClassAt(nullptr), kNone);
}

TEST_F(EntriesTest, OneFieldOfEachStructIsTracked) {
  __bastion_track_each(bytes_, 52, 24, 4, kField);
  for (uint64_t i = 0; i < 100; ++i)
    EXPECT_EQ(ClassAt(bytes_ + i), i < 52 && i % 24 < 4 ? kField : kNone) << i;
}

TEST_F(EntriesTest, KeepingFillsOnlyTheGaps) {
  uint8_t* text = TrackText(14, "text", kText);
  text[0] = 'n';
  __bastion_track(bytes_, 100, kBuffer | BASTION_KEEPS);
  for (uint64_t i = 0; i < 100; ++i)
    EXPECT_EQ(ClassAt(bytes_ + i), i >= 14 && i < 19 ? kText : kBuffer) << i;
  EXPECT_TRUE(Differs(text));
}

TEST_F(EntriesTest, ALineLeavesTheFilterWithItsLastEntry) {
  __bastion_track(bytes_, 16, kField);
  __bastion_forget(bytes_, 8);
  EXPECT_TRUE(IsInFilter(bytes_));
  __bastion_forget_local(bytes_ + 8, 8);
  EXPECT_FALSE(IsInFilter(bytes_));
}

TEST_F(EntriesTest, LinesThatShareAFilterByteDoNotHideEachOther) {
  for (const bool forgets_first : {true, false}) {
    InChild([&] {
      uint8_t* first = bytes_;
      uint8_t* second = bytes_ + kFilterSpan;
      ctx_write_mem(first, 8, 1, kField);
      __bastion_forget(second, kLine);
      EXPECT_TRUE(IsInFilter(first));
      EXPECT_EQ(ClassAt(second), kNone);

      ctx_write_mem(second, 8, 2, kField);
      __bastion_forget(forgets_first ? first : second, kLine);
      EXPECT_TRUE(IsInFilter(first));
      EXPECT_EQ(ClassAt(first), forgets_first ? kNone : kField);
      EXPECT_EQ(ClassAt(second), forgets_first ? kField : kNone);
    });
  }
}

TEST_F(EntriesTest, WhatIsGivenUpPassesEveryCheckAndStaysSo) {
  uint8_t* text = TrackText(0, "path", kBuffer);
  TrackText(5, "next", kText);
  __bastion_give_up_run(text, From(kField));
  __bastion_track_written(text, 4, kBuffer);
  text[0] = 'b';
  __bastion_check(text, 5, From(kField));
  ctx_read_mem(text, 1, text[0], Only(kBuffer) | BASTION_NEEDS_ENTRY);
  EXPECT_TRUE(Damage().empty());
  EXPECT_EQ(ClassAt(text + 4), kGivenUp);
  EXPECT_EQ(ClassAt(text + 5), kText);
}

class VastBlockTest : public RuntimeTest {
 protected:
  static constexpr uint64_t kVast = 2 * BASTION_LARGEST_TRACKED;

  void SetUp() override {
    RuntimeTest::SetUp();
    ASSERT_EQ(mprotect(bytes_, kVast, PROT_READ | PROT_WRITE), 0);
    inside_ = bytes_ + (kVast / 2);
  }
  void TearDown() override {
    __bastion_unmapped(bytes_, kVast);
    RuntimeTest::TearDown();
  }

  uint8_t* inside_ = nullptr;
};

TEST_F(VastBlockTest, HasNoEntriesAndMissesNone) {
  __bastion_track(bytes_, kVast, kBuffer);
  EXPECT_EQ(ClassAt(inside_), kNone);
  __bastion_track(bytes_, kVast, kPrivate);
  ctx_read_mem(inside_, 8, 1, Only(kPrivate) | BASTION_NEEDS_ENTRY);
  EXPECT_TRUE(Damage().empty());
}

TEST_F(VastBlockTest, LeavesItsMemoryFitForTracking) {
  __bastion_track(bytes_, kVast, kPrivate);
  __bastion_forget(bytes_, kVast);
  __bastion_track_written(inside_, 8, kBuffer);
  EXPECT_EQ(ClassAt(inside_), kBuffer);
}

// The entries are sparse and dense by turns, so that the filter rules out much and little.
TEST_F(EntriesTest, BehaveLikeAnArray) {
  constexpr std::array kClasses = {kPrivate, kField, kBuffer, kText};
  std::vector<uint8_t> classes(kSize);
  std::vector<uint8_t> values(kSize);
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const uint64_t size = 1 + (random() % std::array{8, 70, 300, 5000}[random() % 4]);
    const uint64_t step = std::array{uint64_t{1}, kLine, kPage}[random() % 3];
    const uint64_t near = (random() % kSize / step * step) + (random() % 3) - 1;
    const uint64_t first = std::min(near - (random() % 2 * size), kSize - size);
    const uint64_t end = first + size;
    const uint8_t chosen = kClasses[random() % kClasses.size()];
    uint8_t* at = bytes_ + first;
    std::generate_n(at, size, std::ref(random));
    const auto make = [&] {
      std::fill_n(&classes[first], size, chosen);
      std::copy_n(at, size, &values[first]);
    };
    const uint64_t operation = random() % 8;
    if (operation == 0) {
      uint64_t value = 0;
      std::memcpy(&value, at, std::min<uint64_t>(size, 8));
      size <= 8 ? ctx_write_mem(at, size, value, chosen) : __bastion_track(at, size, chosen);
      make();
    } else if (operation == 1) {
      __bastion_track_written(at, size, chosen);
      if (classes[first] != kGivenUp) make();
    } else if (operation <= 4) {
      __bastion_wrote(at, size, From(chosen));
      for (uint64_t i = first; i < end; ++i)
        values[i] = classes[i] >= chosen ? bytes_[i] : values[i];
    } else if (operation <= 6) {
      operation == 5 ? __bastion_forget(at, size) : __bastion_forget_local(at, size);
      std::fill_n(&classes[first], size, kNone);
    } else {
      __bastion_give_up(at, size);
      for (uint64_t i = first; i < end; ++i) classes[i] = classes[i] != kNone ? kGivenUp : kNone;
    }
    const uint64_t margin = round % 100 == 0 ? kSize : 2 * kLine;
    for (uint64_t i = first - std::min(first, margin); i < std::min(kSize, end + margin); ++i) {
      const uint8_t* byte = bytes_ + i;
      ASSERT_EQ(ClassAt(byte), classes[i]) << "round " << round << ", byte " << i;
      if (classes[i] == kNone) continue;
      ASSERT_TRUE(IsInFilter(byte)) << "round " << round << ", byte " << i;
      ASSERT_TRUE(classes[i] == kGivenUp || ValueAt(byte) == values[i]) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace bastion
