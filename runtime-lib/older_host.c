// What a library owes a host of policy version 1. That host keeps its entries in the tree of
// bindings, and takes a field that has none for a damaged one.
#include "runtime-lib/entries.h"

static uint64_t older_offset(uint64_t address) {
  return shadow_value_offset(find_page(SHADOW_TOP_OFFSET, address), address);
}

uint64_t bastion_older_run_size(uint64_t address) {
  uint64_t size = 0;
  while (shadow_is_watched(*AT(uint8_t, older_offset(address + size) + SHADOW_PAGE_SIZE))) ++size;
  return size;
}

void bastion_tell_older_host(uint64_t address, uint64_t size, bool is_given_up) {
  UNLOCK_TABLE();
  for (uint64_t part = 0; size != 0; address += part, size -= part) {
    part = within_page(address, size);
    if (is_given_up && find_page(SHADOW_TOP_OFFSET, address) == SHADOW_ABSENT) continue;
    const uint64_t offset = shadow_value_offset(writable_page(SHADOW_TOP_OFFSET, address), address);
    if (!is_given_up) table_copy(offset, address, part);
    __seg_gs uint8_t* classes = AT(uint8_t, offset + SHADOW_PAGE_SIZE);
    for (uint64_t i = 0; i < part; ++i) {
      const uint8_t written =
          shadow_is_watched(classes[i]) ? SHADOW_CLASS_WATCHED_FIELD : SHADOW_CLASS_ANY;
      classes[i] = is_given_up ? SHADOW_CLASS_FOREIGN : written;
    }
  }
}
