// Entries for what libc frees, moves or writes.
#include <sys/uio.h>
#include <array>
#include <cstdlib>

#include "tests/unit/runtime/fixture.h"

namespace bastion {
namespace {

using LibcEffectsTest = RuntimeTest;

uint8_t* TrackedBlock(uint64_t size) {
  auto* block = static_cast<uint8_t*>(std::malloc(size));
  std::memset(block, 'a', size);
  __bastion_track(block, size, kBlock);
  return block;
}

TEST_F(LibcEffectsTest, ReleaseForgetsTheWholeBlock) {
  for (const uint64_t size : {1, 24, 56, 100, 10'000}) {
    uint8_t* block = TrackedBlock(size);
    __bastion_release(block);
    for (uint64_t i = 0; i < size; ++i) ASSERT_EQ(ClassAt(block + i), kNone) << i << " of " << size;
    std::free(block);
  }
}

TEST_F(LibcEffectsTest, ReallocMovesEntriesWithTheirDamage) {
  for (const uint64_t size : {100, 900, 1100, 100'000}) {
    uint8_t* block = TrackedBlock(1000);
    block[50] = 'b';
    auto* moved = static_cast<uint8_t*>(__bastion_realloc(block, size));
    ASSERT_GE(__bastion_block_size(moved), size);
    for (uint64_t i = 0; i < size; ++i) {
      ASSERT_EQ(ClassAt(moved + i), i < 1000 ? kBlock : kNone) << i << " of " << size;
      ASSERT_EQ(Differs(moved + i), i == 50) << i << " of " << size;
    }
    EXPECT_EQ(ClassAt(block), moved == block ? kBlock : kNone);
    __bastion_free(moved);
  }
}

TEST_F(LibcEffectsTest, AFailedReallocKeepsTheEntries) {
  uint8_t* block = TrackedBlock(100);
  EXPECT_EQ(__bastion_realloc(block, uint64_t{1} << 62), nullptr);
  EXPECT_EQ(ClassAt(block), kBlock);
  __bastion_free(block);
}

TEST_F(LibcEffectsTest, AShortReadUpdatesOnlyWhatItFilled) {
  __bastion_track(bytes_, 32, kBuffer);
  std::memset(bytes_, 1, 32);
  const std::array<iovec, 2> parts = {{{bytes_, 8}, {bytes_ + 16, 8}}};
  __bastion_wrote_vector(parts.data(), parts.size(), 10);
  for (uint64_t i = 0; i < 32; ++i)
    EXPECT_EQ(Differs(bytes_ + i), i >= 8 && i != 16 && i != 17) << i;
}

}  // namespace
}  // namespace bastion
