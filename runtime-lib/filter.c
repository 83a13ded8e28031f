// Setting and clearing the filter.
#include "runtime-lib/filter.h"

void bastion_set_filter(uint64_t address, uint64_t size, uint8_t tag) {
  UNLOCK_TABLE();
  const uint64_t end = address + size;
  for (uint64_t line = address & -SHADOW_LINE_SIZE; line < end; line += SHADOW_LINE_SIZE) {
    const uint64_t offset = filter_offset(line);
    uint8_t seen = *AT(uint8_t, offset);
    while (seen != tag && seen != FILTER_KEPT &&
           !__atomic_compare_exchange_n(AT(uint8_t, offset), &seen, seen == 0 ? tag : FILTER_KEPT,
                                        false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    // A wide load at the filter's end must see the lines that follow, which are at its start.
    if (offset - SHADOW_FILTER_OFFSET < sizeof(bytes16))
      *AT(uint8_t, offset + SHADOW_FILTER_SIZE) = FILTER_KEPT;
  }
}

void bastion_clear_filter(uint64_t address, uint64_t size, uint8_t tag) {
  if (tag == FILTER_KEPT) return;
  UNLOCK_TABLE();
  for (const uint64_t end = address + size; address < end; address += SHADOW_LINE_SIZE) {
    uint8_t seen = tag;
    if (*AT(uint8_t, filter_offset(address)) != tag) continue;
    __atomic_compare_exchange_n(AT(uint8_t, filter_offset(address)), &seen, 0, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
}
