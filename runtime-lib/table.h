// Access to the shadow table through gs. Nothing here locks or calls libc, so it is safe in
// threads, signal handlers and forked children.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime-lib/keys.h"

typedef uint64_t __attribute__((aligned(1), may_alias)) loose_u64;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose_u32;
typedef uint16_t __attribute__((aligned(1), may_alias)) loose_u16;
typedef uint8_t lanes __attribute__((vector_size(16), aligned(1), may_alias));

// NOLINTBEGIN(performance-no-int-to-ptr,bugprone-macro-parentheses): offsets from gs.
#define AT(type, offset) ((__seg_gs type*)(uint64_t)(offset))
// NOLINTEND(performance-no-int-to-ptr,bugprone-macro-parentheses)
#define HEADER(field) AT(uint64_t, __builtin_offsetof(struct shadow_header, field))

// Comes before any other use of the table, since it also makes that readable.
static inline INLINE bool table_exists(void) {
  if (bastion_in_library && !bastion_module.host_has_table) return false;
  if (UNLIKELY(table_key() != 0)) bastion_allow_reading();
  return true;
}

static inline INLINE uint32_t load_unit(uint64_t entry) {
  return __atomic_load_n(AT(uint32_t, entry), __ATOMIC_RELAXED);
}

static inline INLINE uint64_t leaf_entry(uint64_t address) {
  return shadow_directory_entry(load_unit(shadow_top_entry(address)), address);
}

static inline INLINE uint32_t find_leaf(uint64_t address) { return load_unit(leaf_entry(address)); }

// The leaf with its marks.
static inline INLINE uint64_t find_page(uint64_t address) {
  return __atomic_load_n(AT(uint64_t, leaf_entry(address)), __ATOMIC_RELAXED);
}

static inline INLINE uint64_t strip_of(uint64_t address) {
  return address % SHADOW_PAGE_SIZE / SHADOW_STRIP_SIZE;
}

// A bit for each strip that some bytes of one page touch.
static inline INLINE uint64_t strips_in(uint64_t address, uint64_t size) {
  return (UINT64_C(2) << strip_of(address + size - 1)) - (UINT64_C(1) << strip_of(address));
}

// The leaves that many pages share have no marks, and entries throughout.
static inline INLINE bool may_be_used(uint64_t page, uint64_t address, uint64_t size) {
  return (page >> SHADOW_USED_MARKS & strips_in(address, size)) != 0 ||
         (uint32_t)page - 1 < SHADOW_FIRST_FREE_UNIT - 1;
}

static inline INLINE bool may_be_watched(uint64_t page, uint64_t address, uint64_t size) {
  return (page >> SHADOW_WATCHED_MARKS & strips_in(address, size)) != 0;
}

static inline INLINE uint64_t marks_for(uint64_t address, uint64_t size, bool is_watched) {
  const uint64_t strips = strips_in(address, size);
  return strips << SHADOW_USED_MARKS | (is_watched ? strips << SHADOW_WATCHED_MARKS : 0);
}

// Gives the page these marks, and a leaf of its own with the entries that it had. Ends the process
// if there is no memory for one: an entry is never dropped.
SMALL_CALL uint32_t bastion_mark(uint64_t address, uint64_t marks);
SMALL_CALL void bastion_unmark(uint64_t address, uint64_t marks);

// The offset of the values of some bytes of one page, which are about to get entries.
static inline INLINE uint64_t writable_offset(uint64_t address, uint64_t size, bool is_watched) {
  const uint64_t page = find_page(address);
  const uint64_t marks = marks_for(address, size, is_watched);
  return shadow_value_offset(
      (page & marks) == marks ? (uint32_t)page : bastion_mark(address, marks), address);
}

// Gives a whole page one of the leaves that many share, and takes its own back for reuse.
void bastion_replace_leaf(uint64_t address, uint32_t leaf);
// The same, but shared memory stays shared.
static inline void bastion_reset_page(uint64_t address, uint32_t leaf) {
  if (find_leaf(address) != SHADOW_SHARED_LEAF) bastion_replace_leaf(address, leaf);
}
// Makes all the pages of an address's directory absent, or shared.
void bastion_reset_directory(uint64_t address, bool is_shared);
// Must come before SHADOW_FOREIGN_LEAF or SHADOW_SHARED_LEAF is used.
void bastion_prepare_foreign_leaves(void);

static inline INLINE uint64_t repeat_byte(uint64_t byte) {
  return (byte & 0xff) * UINT64_C(0x0101010101010101);
}

static inline INLINE bool class_matches(uint8_t found, uint64_t wanted) {
  const bool serves_all = found == SHADOW_CLASS_ANY || found == SHADOW_CLASS_WATCHED_FIELD;
  return found == wanted || (serves_all && wanted != SHADOW_CLASS_BINDING);
}

static inline INLINE uint64_t low_bytes(uint64_t value, uint64_t size) {
  return size >= 8 ? value : value & ((UINT64_C(1) << (size * 8)) - 1);
}

static inline INLINE bool is_plain(uint64_t address, uint64_t size) {
  const bool is_whole = size == 1 || size == 2 || size == 4 || size == 8;
  return is_whole && address % SHADOW_STRIP_SIZE <= SHADOW_STRIP_SIZE - size;
}

static inline INLINE uint64_t get(uint64_t offset, uint64_t size) {
  if (size == 1) return *AT(uint8_t, offset);
  if (size == 2) return *AT(loose_u16, offset);
  return size == 4 ? *AT(loose_u32, offset) : *AT(loose_u64, offset);
}

static inline INLINE void put(uint64_t offset, uint64_t size, uint64_t value) {
  if (size == 1) *AT(uint8_t, offset) = value;
  if (size == 2) *AT(loose_u16, offset) = value;
  if (size == 4) *AT(loose_u32, offset) = value;
  if (size == 8) *AT(loose_u64, offset) = value;
}

static inline INLINE bool is_in_watched_strip(uint64_t address) {
  return (find_page(address) >> (SHADOW_WATCHED_MARKS + strip_of(address)) & 1) != 0;
}

static inline INLINE bool is_watched_at(uint64_t address) {
  return shadow_is_watched(
      get(shadow_value_offset(find_leaf(address), address) + SHADOW_PAGE_SIZE, 1));
}

// The size of a range, or 0 if there is none to work on.
static inline INLINE uint64_t usable(const void* address, uint64_t size) {
  return table_exists() && address != NULL && (int64_t)size > 0 ? size : 0;
}

// How many of `size` bytes from `address` lie in its page.
static inline INLINE uint64_t within_page(uint64_t address, uint64_t size) {
  const uint64_t room = SHADOW_PAGE_SIZE - (address & (SHADOW_PAGE_SIZE - 1));
  return size < room ? size : room;
}

static inline INLINE uint64_t within_strip(uint64_t address, uint64_t size) {
  const uint64_t room = SHADOW_STRIP_SIZE - (address % SHADOW_STRIP_SIZE);
  return size < room ? size : room;
}

static inline INLINE uint64_t pack(uint64_t low, uint64_t high) {
  return (uint32_t)low | high << 32;
}

static inline void table_set(uint64_t offset, uint64_t byte, uint64_t size) {
  UNLOCK_TABLE();
  const lanes bytes = (lanes){0} + (uint8_t)byte;
  if (size < sizeof(lanes)) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (uint64_t i = 0; i < size; ++i) *AT(uint8_t, offset + i) = (uint8_t)byte;
    return;
  }
  const uint64_t last = offset + size - sizeof(lanes);
  *AT(lanes, offset) = bytes;
#pragma clang loop unroll_count(4)
  for (offset = (offset + sizeof(lanes)) & -sizeof(lanes); offset < last; offset += sizeof(lanes))
    *AT(lanes, offset) = bytes;
  *AT(lanes, last) = bytes;
}

static inline void set_classes(uint32_t leaf, uint8_t shadow_class) {
  table_set(shadow_unit_offset(leaf) + SHADOW_PAGE_SIZE, shadow_class, SHADOW_PAGE_SIZE);
}
