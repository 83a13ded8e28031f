// Keeping entries up to date with the program's writes.
#include "runtime-lib/entries.h"

// A write that comes into a block from outside it has run past its own object.
static inline INLINE uint32_t meant_for(struct group group, uint64_t selector, uint8_t at_start) {
  const uint32_t found = selected(group, selector);
  if (found == 0 || (at_start != SHADOW_CLASS_NONE && at_start < SHADOW_FIRST_BLOCK) ||
      at_start == SHADOW_CLASS_FOREIGN) {
    return found;
  }
  return found & (between(group, at_start, at_start) |
                  ~between(group, SHADOW_FIRST_BLOCK, SHADOW_CLASS_FOREIGN - 1));
}

// Returns whether anything changed.
SMALL_CALL static bool refresh_group(uint64_t address, uint64_t offset, uint32_t changed,
                                     uint64_t selector, uint64_t start) {
  const uint32_t meant =
      meant_for((struct group){address, offset, changed}, selector, class_at(start));
  UNLOCK_TABLE();
  for (uint32_t left = meant; left != 0; left &= left - 1) {
    const int i = __builtin_ctz(left);
    *AT(uint8_t, offset + i) = *REAL(uint8_t, address + i);
  }
  return meant != 0;
}

SMALL_CALL static bool refresh(uint64_t address, uint64_t end, uint64_t selector) {
  bool has_changed = false;
  FOR_EACH_GROUP(group, address, end) {
    const uint32_t changed = differing(group);
    if (changed != 0)
      has_changed |= refresh_group(group.address, group.offset, changed, selector, address);
  }
  return has_changed;
}

// Two writers of a volatile variable may have reached it and its entry in different orders.
SLOW_PATH static void refresh_until_settled(uint64_t address, uint64_t end, uint64_t selector) {
  do full_fence();
  while (refresh(address, end, selector));
}

OUT_OF_LINE void __bastion_wrote(const void* address, uint64_t size, uint64_t selector) {
  const uint64_t at = (uint64_t)address;
  if (UNLIKELY(usable(address, size) == 0)) return;
  if (has_older_host()) bastion_tell_older_host(at, size, false);
  if (UNLIKELY(selector & BASTION_VOLATILE)) return refresh_until_settled(at, at + size, selector);
  if (!is_plainly_intact(at, size)) refresh(at, at + size, selector);
}

// A function of its own, so that the usual answer needs no register saved for it.
SMALL_CALL static void refresh_stored(uint64_t address, uint64_t size) {
  refresh(address, address + size, any_escaped());
}

OUT_OF_LINE void __bastion_stored(const void* address, uint64_t size) {
  if (!table_exists()) return;
  const uint64_t at = (uint64_t)address;
  if (has_older_host()) bastion_tell_older_host(at, size, false);
  const uint64_t classes = value_offset(at) + SHADOW_PAGE_SIZE;
  // The classes before the last are loaded too, and shifted out. They lie in the leaf.
  if (*AT(loose_u64, classes + size - sizeof(uint64_t)) >> (-size * 8 % 64) != 0)
    refresh_stored(at, size);
}

OUT_OF_LINE void __bastion_wrote_run(const void* address, uint64_t selector) {
  __bastion_wrote(address, run_size(address, selector), selector);
  if (has_older_host())
    bastion_tell_older_host((uint64_t)address, bastion_older_run_size((uint64_t)address), false);
}

// Damage gets entries in a target that has none, and so do fields if the copy spreads.
static void carry_byte(uint64_t address, uint64_t source, uint64_t selector,
                       uint64_t source_selector) {
  const uint8_t found = class_at(source);
  if (!is_selected(found, source_selector)) return;
  const uint8_t value = *AT(uint8_t, value_offset(source));
  const uint8_t there = class_at(address);
  const bool is_damaged = value != *REAL(uint8_t, address);
  const bool spreads = (selector & BASTION_SPREADS) != 0 && found >= SHADOW_FIRST_FIELD &&
                       found < SHADOW_FIRST_BUFFER;
  if (is_selected(there, selector)) {
    if (is_damaged) bastion_put_entry(address, value, there);
  } else if (there == SHADOW_CLASS_NONE && (is_damaged || spreads)) {
    bastion_put_entry(address, value, found);
  }
}

static inline INLINE bool overlap(uint64_t one, uint64_t other, uint64_t size) {
  return one - other < size || other - one < size;
}

// In the order that memmove takes, so that each entry is read before it is overwritten.
SLOW_PATH static void carry(uint64_t address, uint64_t source, uint64_t size, uint64_t selector,
                            uint64_t source_selector) {
  if (!overlap(address, source, size)) {
    if ((source_selector & BASTION_IS_TEXT) != 0) {
      __bastion_check(REAL(void, source), size,
                      bastion_selector(0, SHADOW_FIRST_TEXT, SHADOW_CLASS_FOREIGN - 1));
    }
    refresh(address, address + size, selector);
    FOR_EACH_GROUP(group, source, source + size) {
      for (uint32_t left = selected(group, source_selector); left != 0; left &= left - 1) {
        const uint64_t from = group.address + __builtin_ctz(left);
        carry_byte(address + (from - source), from, selector, source_selector);
      }
    }
    return;
  }
  for (uint64_t done = 0; address != source && done < size; ++done) {
    const uint64_t i = address > source ? size - 1 - done : done;
    __bastion_wrote(REAL(uint8_t, address + i), 1, selector);
    carry_byte(address + i, source + i, selector, source_selector);
  }
}

// A source that the copy has overwritten cannot be compared any more.
static inline INLINE bool has_anything_to_carry(uint64_t source, uint64_t end, uint64_t selector,
                                                bool spreads, bool is_overwritten) {
  FOR_EACH_GROUP(group, source, end) {
    const uint32_t suspects =
        is_overwritten
            ? group.wanted
            : differing(group) |
                  (spreads ? between(group, SHADOW_FIRST_FIELD, SHADOW_FIRST_BUFFER - 1) : 0);
    if (UNLIKELY(suspects != 0) && (suspects & selected(group, selector)) != 0) return true;
  }
  return false;
}

SMALL_CALL static void copy_near_entries(uint64_t to, uint64_t from, uint64_t size,
                                         uint64_t selector, uint64_t source_selector) {
  if (has_anything_to_carry(from, from + size, source_selector, selector & BASTION_SPREADS,
                            overlap(to, from, size))) {
    carry(to, from, size, selector, source_selector);
  } else if (is_near_entries(to, size)) {
    refresh(to, to + size, selector);
  }
}

OUT_OF_LINE void __bastion_copied(const void* address, const void* source, uint64_t size,
                                  uint64_t selector, uint64_t source_selector) {
  if (UNLIKELY(usable(address, size) == 0)) return;
  if (has_older_host()) bastion_tell_older_host((uint64_t)address, size, false);
  const uint64_t to = (uint64_t)address;
  const uint64_t from = (uint64_t)source;
  if ((selector & BASTION_SPREADS) != 0 || overlap(to, from, size) ||
      !is_plainly_intact(from, size)) {
    copy_near_entries(to, from, size, selector, source_selector);
  } else if (is_near_entries(to, size)) {
    __bastion_wrote(address, size, selector);
  }
}

void bastion_copy_entries(uint64_t address, uint64_t source, uint64_t size) {
  const uint64_t shift = address - source;
  FOR_EACH_GROUP(group, source, source + size) {
    const uint32_t present = between(group, SHADOW_FIRST_PRIVATE, SHADOW_CLASS_FOREIGN);
    if (present == 0) continue;
    const uint32_t changed = present & differing(group);
    const bytes16 classes = classes_of(group);
    if (changed == 0 && between(group, classes[0], classes[0]) == UINT16_MAX && present != 0) {
      bastion_put_entries(group.address + shift, GROUP_SIZE, classes[0]);
      continue;
    }
    for (uint32_t left = present; left != 0; left &= left - 1) {
      const int i = __builtin_ctz(left);
      bastion_put_entry(group.address + i + shift, *AT(uint8_t, group.offset + i), classes[i]);
    }
  }
}

// A frame with entries has a private one, and its return address has none. A string or a buffer
// has entries throughout, and an escaped struct has no private ones.
static bool holds_frames(uint64_t address, uint64_t size) {
  uint64_t with_entry = 0;
  uint32_t has_private = 0;
  FOR_EACH_GROUP(group, address, address + size) {
    with_entry += __builtin_popcount(between(group, SHADOW_FIRST_PRIVATE, SHADOW_CLASS_FOREIGN));
    has_private |= between(group, SHADOW_FIRST_PRIVATE, SHADOW_FIRST_FIELD - 1);
  }
  return has_private != 0 && with_entry < size;
}

// Any other copy must not bring entries along, since nothing would erase them from its target.
OUT_OF_LINE void __bastion_moved(const void* address, const void* source, uint64_t size) {
  const uint64_t to = (uint64_t)address;
  const uint64_t from = (uint64_t)source;
  __bastion_wrote(address, size, any_escaped());
  if (usable(address, size) != 0 && !overlap(to, from, size) && holds_frames(from, size))
    bastion_copy_entries(to, from, size);
}
