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
  }
}
