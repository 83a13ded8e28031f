// The damage that checks record for the monitor.
#include <random>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

using ChecksTest = RuntimeTest;

std::string Text(const uint8_t* bytes) { return reinterpret_cast<const char*>(bytes); }

uint32_t Number(const uint8_t* bytes) {
  uint32_t number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

TEST_F(ChecksTest, AChangedValueIsRecordedWhole) {
  ctx_write_mem(bytes_, 4, 0600, kPrivate);
  ctx_read_mem(bytes_, 4, 0600, Only(kPrivate));
  EXPECT_TRUE(Damage().empty());
  ctx_read_mem(bytes_, 4, 04600, Only(kPrivate));
  ASSERT_EQ(Damage().size(), 1U);
  const shadow_damage damage = Damage()[0];
  EXPECT_EQ(damage.address, reinterpret_cast<uint64_t>(bytes_));
  EXPECT_EQ(damage.shadow_class, kPrivate);
  EXPECT_EQ(damage.size, 4);
  EXPECT_TRUE(damage.is_value && !damage.is_missing && damage.module != 0);
  EXPECT_EQ(Number(damage.expected), 0600U);
  EXPECT_EQ(Number(damage.found), 04600U);
}

TEST_F(ChecksTest, AValueThatCrossesAPageIsCompared) {
  uint8_t* at = bytes_ + kPage - 3;
  ctx_write_mem(at, 8, 1, kField);
  ctx_read_mem(at, 8, 1, Only(kField) | BASTION_NEEDS_ENTRY);
  EXPECT_TRUE(Damage().empty());
  ctx_read_mem(at, 8, 1 | (uint64_t{1} << 60), Only(kField));
  EXPECT_EQ(Damage().size(), 1U);
}

TEST_F(ChecksTest, AChangedStringIsRecordedFromItsStart) {
  TrackText(0, "before", kText);
  uint8_t* text = TrackText(7, "/bin/ls", kText);
  text[5] = 's';
  __bastion_check_text(reinterpret_cast<char*>(text), 5, Only(kText));
  EXPECT_TRUE(Damage().empty());
  __bastion_check_text(reinterpret_cast<char*>(text), UINT64_MAX, Only(kText));
  ASSERT_EQ(Damage().size(), 1U);
  const shadow_damage damage = Damage()[0];
  EXPECT_EQ(damage.address, reinterpret_cast<uint64_t>(text));
  EXPECT_FALSE(damage.is_value || damage.is_missing);
  EXPECT_EQ(Text(damage.expected), "/bin/ls");
  EXPECT_EQ(Text(damage.found), "/bin/ss");
}

TEST_F(ChecksTest, ARecordOfALongRunHoldsTheChangedByte) {
  uint8_t* text = TrackText(0, std::string(1000, 'a'), kBuffer);
  text[700] = 'b';
  __bastion_check_run(text, Only(kBuffer));
  ASSERT_EQ(Damage().size(), 1U);
  const shadow_damage damage = Damage()[0];
  const uint64_t index = reinterpret_cast<uint64_t>(text + 700) - damage.address;
  EXPECT_EQ(damage.size, SHADOW_DAMAGE_BYTES);
  ASSERT_LT(index, damage.size);
  EXPECT_EQ(damage.expected[index], 'a');
  EXPECT_EQ(damage.found[index], 'b');
}

TEST_F(ChecksTest, AMissingEntryIsDamageOnlyWhereOneIsNeeded) {
  ctx_read_mem(bytes_, 4, 7, Only(kPrivate));
  EXPECT_TRUE(Damage().empty());
  ctx_read_mem(bytes_, 4, 0, Only(kPrivate) | BASTION_NEEDS_ENTRY);
  ASSERT_EQ(Damage().size(), 1U);
  EXPECT_TRUE(Damage()[0].is_missing);
  EXPECT_EQ(Damage()[0].shadow_class, kPrivate);
}

TEST_F(ChecksTest, AnEntryOfAnotherClassCountsAsMissing) {
  ctx_write_mem(bytes_, 4, 7, kField);
  ctx_read_mem(bytes_, 4, 8, Only(kPrivate));
  __bastion_check(bytes_, 4, Only(kPrivate));
  EXPECT_TRUE(Damage().empty());
  ctx_read_mem(bytes_, 4, 7, Only(kPrivate) | BASTION_NEEDS_ENTRY);
  ASSERT_EQ(Damage().size(), 1U);
  EXPECT_TRUE(Damage()[0].is_missing);
}

TEST_F(ChecksTest, OnlyTheFirstDamageOfEachClassIsRecorded) {
  ctx_write_mem(bytes_, 4, 1, kField);
  ctx_write_mem(bytes_ + 4, 4, 1, kField);
  ctx_write_mem(bytes_ + 8, 4, 1, kField + 1);
  for (const uint64_t at : {0, 0, 4, 8}) ctx_read_mem(bytes_ + at, 4, 2, From(kField));
  ASSERT_EQ(Damage().size(), 2U);
  EXPECT_EQ(Damage()[0].address, reinterpret_cast<uint64_t>(bytes_));
  EXPECT_EQ(Damage()[1].shadow_class, kField + 1);
}

TEST_F(ChecksTest, ARangeIsCheckedToItsEdgesAndNoFurther) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const uint64_t size = 1 + (random() % (round % 2 == 0 ? 40 : 9000));
    uint8_t* first = bytes_ + 1 + (random() % (kSize - size - 1));
    uint8_t* last = first + size - 1;
    uint8_t* hit = std::vector{first - 1, first, first + (size / 2), last, last + 1}[random() % 5];
    ctx_write_mem(hit, 1, 1, kBuffer);
    __bastion_check(first, size, Only(kBuffer));
    ASSERT_EQ(Damage().size(), hit >= first && hit <= last ? 1U : 0U) << round;
    __bastion_forget(hit, 1);
    Unlocked([](shadow_header& header) { header.damage_count = 0; });
  }
}

}  // namespace
}  // namespace bastion
