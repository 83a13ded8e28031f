// Entries for ranges of memory, a page at a time.
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/table.h"

// Moves bytes within the table; the two ranges may overlap.
static void table_move(uint64_t to, uint64_t from, uint64_t size) {
  if (to - from < size) {
    while (size-- > 0) *AT(uint8_t, to + size) = *AT(uint8_t, from + size);
    return;
  }
  uint64_t i = 0;
  for (; i + sizeof(lanes) <= size; i += sizeof(lanes)) *AT(lanes, to + i) = *AT(lanes, from + i);
  for (; i < size; ++i) *AT(uint8_t, to + i) = *AT(uint8_t, from + i);
}

static void erase_in_page(uint64_t address, uint64_t size) {
  if (size == SHADOW_PAGE_SIZE) return bastion_reset_page(address, SHADOW_ABSENT);
  uint64_t page = find_page(address);
  if (!may_be_used(page, address, size) || (uint32_t)page == SHADOW_SHARED_LEAF) return;
  const uint64_t all_used = marks_for(0, SHADOW_PAGE_SIZE, false);
  if ((uint32_t)page < SHADOW_FIRST_FREE_UNIT) page = bastion_mark(address, 0) | all_used;
  uint64_t emptied = 0;
  for (uint64_t at = address, part = 0; size != 0; at += part, size -= part) {
    part = within_strip(at, size);
    if (!may_be_used(page, at, part)) continue;
    table_set(shadow_value_offset(page, at) + SHADOW_PAGE_SIZE, SHADOW_CLASS_NONE, part);
    if (part == SHADOW_STRIP_SIZE) emptied |= marks_for(at, part, true);
  }
  if (emptied != 0) bastion_unmark(address, emptied);
}

static void copy_in_page(uint64_t to, uint64_t from, uint64_t size) {
  const uint64_t page = find_page(from);
  if (!may_be_used(page, from, size)) return erase_in_page(to, size);
  const uint64_t target = writable_offset(to, size, may_be_watched(page, from, size));
  const uint64_t source = shadow_value_offset(find_leaf(from), from);
  UNLOCK_TABLE();
  table_move(target, source, size);
  table_move(target + SHADOW_PAGE_SIZE, source + SHADOW_PAGE_SIZE, size);
}

OUT_OF_LINE void __bastion_record(const void* address, const void* source, uint64_t size,
                                  uint64_t shadow_class) {
  const uint8_t* bytes = source;
  uint64_t at = (uint64_t)address;
  for (size = usable(address, size); size != 0;) {
    const uint64_t part = within_page(at, size);
    const uint64_t offset = writable_offset(at, part, shadow_is_watched(shadow_class));
    UNLOCK_TABLE();
    uint64_t i = 0;
    for (; i + 8 <= part; i += 8) *AT(loose_u64, offset + i) = *(const loose_u64*)(bytes + i);
    for (; i < part; ++i) *AT(uint8_t, offset + i) = bytes[i];
    table_set(offset + SHADOW_PAGE_SIZE, shadow_class, part);
    at += part;
    bytes += part;
    size -= part;
  }
}

OUT_OF_LINE void __bastion_fill(const void* address, uint64_t byte, uint64_t size,
                                uint64_t shadow_class) {
  const bool is_blank = (uint8_t)byte == 0 && shadow_class == SHADOW_CLASS_ANY;
  uint64_t at = (uint64_t)address;
  for (size = usable(address, size); size != 0;) {
    const uint64_t part = within_page(at, size);
    if (is_blank && part == SHADOW_PAGE_SIZE) {
      bastion_reset_page(at, SHADOW_ZERO_LEAF);
    } else {
      const uint64_t offset = writable_offset(at, part, shadow_is_watched(shadow_class));
      UNLOCK_TABLE();
      table_set(offset, byte, part);
      table_set(offset + SHADOW_PAGE_SIZE, shadow_class, part);
    }
    at += part;
    size -= part;
  }
}

OUT_OF_LINE void __bastion_copy(const void* address, const void* source, uint64_t size) {
  uint64_t to = (uint64_t)address;
  uint64_t from = (uint64_t)source;
  size = usable(address, size);
  if (to == from) return;
  while (to - from < size) {  // The target overlaps the source's end: go backwards.
    const uint64_t to_room = ((to + size - 1) & (SHADOW_PAGE_SIZE - 1)) + 1;
    const uint64_t from_room = ((from + size - 1) & (SHADOW_PAGE_SIZE - 1)) + 1;
    uint64_t part = to_room < from_room ? to_room : from_room;
    if (part > size) part = size;
    size -= part;
    copy_in_page(to + size, from + size, part);
  }
  while (size != 0) {
    const uint64_t part = within_page(to, within_page(from, size));
    copy_in_page(to, from, part);
    to += part;
    from += part;
    size -= part;
  }
}

OUT_OF_LINE void __bastion_erase(const void* address, uint64_t size) {
  uint64_t at = (uint64_t)address;
  for (size = usable(address, size); size != 0;) {
    const uint64_t part = within_page(at, size);
    erase_in_page(at, part);
    at += part;
    size -= part;
  }
}

OUT_OF_LINE uint64_t __bastion_damaged(const void* address, uint64_t size, uint64_t shadow_class) {
  const uint8_t* bytes = address;
  for (size = usable(address, size); size != 0;) {
    const uint64_t at = (uint64_t)bytes;
    const uint64_t part = within_page(at, size);
    const uint64_t offset = shadow_value_offset(find_leaf(at), at);
    for (uint64_t i = 0; i < part; ++i) {
      if (*AT(uint8_t, offset + i) != bytes[i]) return 1;
      if (!class_matches(*AT(uint8_t, offset + SHADOW_PAGE_SIZE + i), shadow_class)) return 1;
    }
    bytes += part;
    size -= part;
  }
  return 0;
}
