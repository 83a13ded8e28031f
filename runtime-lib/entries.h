// Walking over the entries of a range, sixteen bytes at a time.
#pragma once

#include "runtime-lib/filter.h"

enum { GROUP_SIZE = sizeof(bytes16) };

// The entries of sixteen aligned bytes. They never cross a page, so the program's own bytes there
// can be read as soon as one of them can.
struct group {
  uint64_t address;
  uint64_t offset;  // Of the shadow values.
  uint32_t wanted;  // A bit for each byte that lies in the range.
};

static inline INLINE struct group group_at(uint64_t address, uint64_t end) {
  const uint64_t first = address & -GROUP_SIZE;
  const uint32_t before_end = end - first < GROUP_SIZE ? (1U << (end - first)) - 1 : UINT16_MAX;
  return (struct group){first, value_offset(first), before_end & (~0U << (address - first))};
}

// Runs the statement that follows for each group of a range that the filter does not rule out.
#define FOR_EACH_GROUP(name, first, end)                                         \
  for (struct group name = {next_filtered(first, end)};                          \
       (name).address < (end) && ((name) = group_at((name).address, end), true); \
       (name).address = next_filtered((name).address + GROUP_SIZE, end))

static inline INLINE bytes16 classes_of(struct group group) {
  return *AT(bytes16, group.offset + SHADOW_PAGE_SIZE);
}

static inline INLINE uint32_t between(struct group group, uint8_t first, uint8_t last) {
  return group.wanted & bits_of((bytes16)(classes_of(group) - first <= (uint8_t)(last - first)));
}

static inline INLINE bool is_selected(uint8_t found, uint64_t selector) {
  return found != SHADOW_CLASS_NONE &&
         (found == (uint8_t)selector ||
          (found >= (uint8_t)(selector >> 8) && found <= (uint8_t)(selector >> 16)));
}

static inline INLINE uint32_t selected(struct group group, uint64_t selector) {
  const bytes16 classes = classes_of(group);
  const bytes16 in_range = (bytes16)(classes >= (uint8_t)(selector >> 8)) &
                           (bytes16)(classes <= (uint8_t)(selector >> 16));
  return group.wanted &
         bits_of(((bytes16)(classes == (uint8_t)selector) | in_range) & (bytes16)(classes != 0));
}

// Those of `some` whose shadow values differ from the program's bytes.
static inline INLINE uint32_t differing(struct group group, uint32_t some) {
  if (some == 0) return 0;
  return some & bits_of((bytes16)(*AT(bytes16, group.offset) != *REAL(bytes16, group.address)));
}

// The size of the run at an address; 0 unless its class is selected.
static inline uint64_t run_size(const void* address, uint64_t selector) {
  const uint64_t first = (uint64_t)address;
  if (usable(address, 1) == 0 || *AT(uint8_t, filter_offset(first)) == 0) return 0;
  const uint8_t found = class_at(first);
  if (!is_selected(found, selector)) return 0;
  for (uint64_t at = first;; at = (at & -GROUP_SIZE) + GROUP_SIZE) {
    const struct group group = group_at(at, UINT64_MAX);
    const uint32_t others = group.wanted & ~between(group, found, found);
    if (others != 0) return group.address + __builtin_ctz(others) - first;
  }
}

// These make entries, whatever is there: one with this value, or some with the program's bytes.
SMALL_CALL void bastion_put_entry(uint64_t address, uint8_t value, uint8_t shadow_class);
SMALL_CALL void bastion_put_entries(uint64_t address, uint64_t size, uint8_t shadow_class);
// Gives the entries of some bytes to the copy that has been made of them, which they do not
// overlap.
SMALL_CALL void bastion_copy_entries(uint64_t address, uint64_t source, uint64_t size);

// For a library in a host of policy version 1: the bytes were written, or may be at any time.
SMALL_CALL void bastion_tell_older_host(uint64_t address, uint64_t size, bool is_given_up);
SMALL_CALL uint64_t bastion_older_run_size(uint64_t address);

static inline INLINE bool has_older_host(void) {
  return bastion_in_library && bastion_module.has_older_host;
}

static inline INLINE uint64_t any_escaped(void) {
  return bastion_selector(0, SHADOW_FIRST_FIELD, SHADOW_CLASS_FOREIGN - 1);
}
