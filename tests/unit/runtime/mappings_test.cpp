// Memory that is mapped, unmapped, discarded or shared.
#include <sys/mman.h>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

class MappingsTest : public RuntimeTest {
 protected:
  void Share() {
    constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
    ASSERT_EQ(mmap(bytes_, kSize, PROT_READ | PROT_WRITE, kFlags, -1, 0), bytes_);
    __bastion_mapped(bytes_, kSize, kFlags);
  }
};

TEST_F(MappingsTest, PagesThatLoseTheirContentsLoseTheirEntries) {
  __bastion_track(bytes_, kSize, kField);
  __bastion_mapped(bytes_, 1, MAP_PRIVATE | MAP_ANONYMOUS);
  __bastion_unmapped(bytes_ + kPage, 1);
  __bastion_advised(bytes_ + (2 * kPage), 1, MADV_DONTNEED);
  __bastion_advised(bytes_ + (3 * kPage), 1, MADV_WILLNEED);
  for (uint64_t i = 0; i < kSize; ++i)
    ASSERT_EQ(ClassAt(bytes_ + i), i < 3 * kPage ? kNone : kField) << i;
}

TEST_F(MappingsTest, AMappingThatShrinksInPlaceLosesTheEntriesOfItsTail) {
  __bastion_track(bytes_, kSize, kField);
  __bastion_remapped(bytes_, kPage, bytes_, kSize);
  EXPECT_EQ(ClassAt(bytes_), kField);
  EXPECT_EQ(ClassAt(bytes_ + kPage), kNone);
}

TEST_F(MappingsTest, ASharedFileKeepsNoEntriesUntilItIsUnmapped) {
  __bastion_mapped(bytes_, kSize, MAP_SHARED);
  ctx_write_mem(bytes_, 4, 1, kPrivate);
  ctx_read_mem(bytes_, 4, 2, Only(kPrivate) | BASTION_NEEDS_ENTRY);
  EXPECT_TRUE(Damage().empty());
  __bastion_unmapped(bytes_, kSize);
  ctx_write_mem(bytes_, 4, 1, kPrivate);
  ctx_read_mem(bytes_, 4, 2, Only(kPrivate));
  EXPECT_EQ(Damage().size(), 1U);
}

TEST_F(MappingsTest, AnonymousSharedMemoryHasSharedEntries) {
  InChild([&] {
    Share();
    uint8_t* last = bytes_ + kSize - 5;
    InChild([&] { TrackText(kSize - 5, "peer", kBuffer); });
    EXPECT_EQ(ClassAt(last), kBuffer);
    EXPECT_TRUE(IsInFilter(last));
    InChild([&] {
      last[0] = 'b';
      __bastion_stored(last, 1);
      last[1] = 'a';
    });
    EXPECT_FALSE(Differs(last));
    EXPECT_TRUE(Differs(last + 1));
  });
}

TEST_F(MappingsTest, OneProcessUnmapsSharedMemoryOnlyForItself) {
  InChild([&] {
    Share();
    TrackText(0, "peer", kBuffer);
    InChild([&] {
      __bastion_unmapped(bytes_, kSize);
      EXPECT_EQ(ClassAt(bytes_), kNone);
      ctx_write_mem(bytes_, 1, 'x', kField);
    });
    EXPECT_EQ(ClassAt(bytes_), kBuffer);
    EXPECT_EQ(ValueAt(bytes_), 'p');
  });
}

}  // namespace
}  // namespace bastion
