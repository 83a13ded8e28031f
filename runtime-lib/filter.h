// The filter, which tells in one load that a line of 64 bytes has no entry.
//
// Lines that lie a multiple of 4 GiB apart share a byte. It holds the tag of the gigabyte that set
// it, so that only that one clears it, or FILTER_KEPT once two have needed it.
#pragma once

#include <emmintrin.h>

#include "runtime-lib/table.h"

enum { FILTER_KEPT = 0x7f };

static inline INLINE uint64_t filter_offset(uint64_t address) {
  return SHADOW_FILTER_OFFSET + (uint64_t)((uint32_t)address >> SHADOW_LINE_SHIFT);
}

static inline INLINE uint8_t tag_of(uint64_t page) { return page >> PAGE_TAG_SHIFT; }

SMALL_CALL void bastion_set_filter(uint64_t address, uint64_t size, uint8_t tag);
// The caller owns these whole lines, and has erased their entries.
SMALL_CALL void bastion_clear_filter(uint64_t address, uint64_t size, uint8_t tag);

static inline INLINE void set_filter(uint64_t address, uint64_t size, uint8_t tag) {
  if (UNLIKELY(size > SHADOW_LINE_SIZE || *AT(uint8_t, filter_offset(address)) != tag ||
               *AT(uint8_t, filter_offset(address + size - 1)) != tag)) {
    bastion_set_filter(address, size, tag);
  }
}

// A bit for each of 16 bytes, set where a comparison came out true.
static inline INLINE uint32_t bits_of(bytes16 mask) { return _mm_movemask_epi8((__m128i)mask); }

// The first address from `address` on that may have an entry. It is `end` or more if none does.
static inline INLINE uint64_t next_filtered(uint64_t address, uint64_t end) {
  while (address < end && *AT(uint8_t, filter_offset(address)) == 0) {
    const uint32_t set = ~bits_of((bytes16)(*AT(bytes16, filter_offset(address)) == 0));
    address = (address & -SHADOW_LINE_SIZE) + ((uint64_t)__builtin_ctz(set) << SHADOW_LINE_SHIFT);
  }
  return address;
}
