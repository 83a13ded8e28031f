// Which writes count for an entry, and how copies carry damage.
#include <algorithm>
#include <random>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

class WritesTest : public RuntimeTest {
 protected:
  // Whether a write with this selector brings an entry of this class up to date.
  bool Counts(uint64_t selector, uint8_t shadow_class) {
    __bastion_track(bytes_, 4, shadow_class);
    ++bytes_[3];
    __bastion_wrote(bytes_, 4, selector);
    return !Differs(bytes_ + 3);
  }

  static void Copy(uint8_t* to, const uint8_t* from, uint64_t size, uint64_t selector,
                   uint64_t source_selector) {
    std::memmove(to, from, size);
    __bastion_copied(to, from, size, selector, source_selector);
  }
};

TEST_F(WritesTest, PrivateMemoryTakesOnlyItsOwnWrites) {
  EXPECT_TRUE(Counts(Only(kPrivate), kPrivate));
  EXPECT_TRUE(Counts(From(kField) | kPrivate, kPrivate));
  EXPECT_FALSE(Counts(Only(kPrivate + 1), kPrivate));
  EXPECT_FALSE(Counts(From(kField), kPrivate));
}

TEST_F(WritesTest, AWriteOfTextCountsForBuffersAndNotForFields) {
  EXPECT_TRUE(Counts(From(kField), kField));
  EXPECT_FALSE(Counts(From(kBuffer), kField));
  for (const uint8_t buffer : {kBuffer, kText, kBlock}) EXPECT_TRUE(Counts(From(kBuffer), buffer));
}

TEST_F(WritesTest, AVolatileWriteCountsLikeAnother) {
  EXPECT_TRUE(Counts(Only(kPrivate) | BASTION_VOLATILE, kPrivate));
  EXPECT_FALSE(Counts(From(kField) | BASTION_VOLATILE, kPrivate));
}

TEST_F(WritesTest, AStoreCountsForItsOwnBytesOfAllThatHasEscaped) {
  for (const uint8_t shadow_class : {kPrivate, kField, kBuffer, kText, kBlock}) {
    for (const uint64_t size : {1, 2, 4, 8}) {
      uint8_t* at = bytes_ + kPage;
      __bastion_track(at - 8, 24, shadow_class);
      std::fill_n(at - 8, 24, *at + 1);
      __bastion_stored(at, size);
      EXPECT_EQ(Differs(at), shadow_class == kPrivate);
      EXPECT_EQ(Differs(at + size - 1), shadow_class == kPrivate);
      EXPECT_TRUE(Differs(at - 1) && Differs(at + size));
    }
  }
}

TEST_F(WritesTest, AWriteThatRunsIntoABlockDoesNotCount) {
  uint8_t* block = TrackText(16, "path", kBlock);
  for (const uint8_t before : {kNone, static_cast<uint8_t>(kBlock + 1)}) {
    if (before != kNone) __bastion_track(bytes_, 16, before);
    std::fill_n(bytes_, 20, before + 1);
    __bastion_wrote(bytes_, 20, From(kField));
    EXPECT_FALSE(Differs(bytes_));
    EXPECT_TRUE(Differs(block));
  }
}

TEST_F(WritesTest, ARunEndsWithItsClass) {
  __bastion_track(bytes_ + kPage - 20, 40, kBuffer);
  __bastion_track(bytes_ + kPage + 20, 4, kText);
  std::fill_n(bytes_, kSize, 1);
  __bastion_wrote_run(bytes_ + kPage - 20, From(kField));
  EXPECT_FALSE(Differs(bytes_ + kPage + 19));
  EXPECT_TRUE(Differs(bytes_ + kPage + 20));
}

TEST_F(WritesTest, ACopyDoesNotLaunder) {
  uint8_t* source = TrackText(0, "/bin/ls", kPrivate);
  uint8_t* target = TrackText(kPage, "-------", kBuffer);
  Copy(target, source, 8, Only(kBuffer), Only(kPrivate));
  EXPECT_FALSE(Differs(target + 5));
  source[5] = 's';
  Copy(target, source, 8, Only(kBuffer), Only(kPrivate));
  EXPECT_EQ(ValueAt(target + 5), 'l');
  EXPECT_EQ(ClassAt(target + 5), kBuffer);
}

TEST_F(WritesTest, DamageGetsEntriesInATargetThatHasNone) {
  uint8_t* source = TrackText(0, "/bin/ls", kBuffer);
  source[5] = 's';
  Copy(bytes_ + kPage, source, 8, From(kField), Only(kBuffer));
  EXPECT_TRUE(Differs(bytes_ + kPage + 5));
  EXPECT_TRUE(IsInFilter(bytes_ + kPage + 5));
  EXPECT_EQ(ClassAt(bytes_ + kPage), kNone);
  EXPECT_TRUE(Damage().empty());
}

TEST_F(WritesTest, ACopyOfTextRecordsItsDamageAtOnce) {
  uint8_t* source = TrackText(0, "/bin/ls", kText);
  source[5] = 's';
  Copy(bytes_ + kPage, source, 8, From(kField), Only(kText) | BASTION_IS_TEXT);
  ASSERT_EQ(Damage().size(), 1U);
  EXPECT_EQ(Damage()[0].shadow_class, kText);
}

TEST_F(WritesTest, OnlyFieldsSpread) {
  __bastion_track(bytes_, 4, kField);
  __bastion_track(bytes_ + 4, 4, kBuffer);
  uint8_t* target = bytes_ + kPage;
  Copy(target, bytes_, 8, From(kField), From(kField));
  EXPECT_EQ(ClassAt(target), kNone);
  Copy(target, bytes_, 8, From(kField) | BASTION_SPREADS, From(kField));
  EXPECT_EQ(ClassAt(target), kField);
  EXPECT_EQ(ClassAt(target + 4), kNone);
}

TEST_F(WritesTest, AMovedStackTakesItsEntriesAlong) {
  uint8_t* source = TrackText(0, "a frame of more than sixteen bytes", kPrivate);
  source[20] = '!';
  uint8_t* target = bytes_ + kPage + 3;
  std::memcpy(target, source, 100);
  __bastion_moved(target, source, 100);
  for (uint64_t i = 0; i < 100; ++i) {
    EXPECT_EQ(ClassAt(target + i), ClassAt(source + i)) << i;
    EXPECT_EQ(Differs(target + i), i == 20) << i;
  }
}

TEST_F(WritesTest, ACopyThatIsOfNoStackLeavesNoEntries) {
  uint8_t* target = bytes_ + kPage;
  const auto leaves_entries = [&](uint8_t shadow_class, uint64_t tracked, uint64_t copied) {
    __bastion_forget(bytes_, kPage);
    __bastion_track(bytes_, tracked, shadow_class);
    __bastion_moved(target, bytes_, copied);
    return ClassAt(target) != kNone;
  };
  EXPECT_FALSE(leaves_entries(kPrivate, 300, 300));
  EXPECT_FALSE(leaves_entries(SHADOW_FIRST_TEXT, 300, 300));
  EXPECT_FALSE(leaves_entries(SHADOW_FIRST_TEXT, 20, 300));
  EXPECT_TRUE(leaves_entries(kPrivate, 20, 300));
}

// Whatever their sizes and overlap, copies move damage exactly as memmove moves bytes.
TEST_F(WritesTest, CopiesMoveDamageLikeBytes) {
  std::mt19937 random(1);
  std::generate_n(bytes_, kSize, std::ref(random));
  std::vector<uint8_t> meant(bytes_, bytes_ + kSize);
  __bastion_track(bytes_, kSize, kBuffer);
  for (int round = 0; round < 300; ++round) {
    const uint64_t size = 1 + (random() % (round % 2 == 0 ? 40 : 5000));
    const uint64_t from = 20 + (random() % (kSize - size - 40));
    const uint64_t to = round % 3 == 0 ? from + (random() % 41) - 20 : random() % (kSize - size);
    if (random() % 2 == 0) ++bytes_[from + (random() % size)];
    std::memmove(&meant[to], &meant[from], size);
    Copy(bytes_ + to, bytes_ + from, size, Only(kBuffer), Only(kBuffer));
    for (uint64_t page = 0; page < kSize; page += kPage)
      ASSERT_EQ(std::memcmp(Place(OffsetOf(bytes_ + page)), &meant[page], kPage), 0) << round;
  }
}

}  // namespace
}  // namespace bastion
