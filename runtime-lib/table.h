// Access to the shadow table through gs. Nothing here locks or calls libc, so it is safe in
// threads, signal handlers and forked children.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime-lib/shadow_layout.h"

#define INLINE __attribute__((always_inline))
#define SLOW_PATH __attribute__((noinline, cold, preserve_most))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

typedef uint64_t __attribute__((aligned(1), may_alias)) loose_u64;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose_u32;
typedef uint16_t __attribute__((aligned(1), may_alias)) loose_u16;

// NOLINTBEGIN(performance-no-int-to-ptr,bugprone-macro-parentheses): offsets from gs.
#define AT(type, offset) ((__seg_gs type*)(uint64_t)(offset))
// NOLINTEND(performance-no-int-to-ptr,bugprone-macro-parentheses)
#define HEADER(field) AT(uint64_t, __builtin_offsetof(struct shadow_header, field))

// The pass makes this a constant: whether the module is a shared library.
extern const bool bastion_in_library;

// In a library, a page that says whether the host has a table, and is read-only from then on.
extern volatile bool bastion_host_page[SHADOW_PAGE_SIZE];

static inline INLINE bool table_exists(void) { return !bastion_in_library || bastion_host_page[0]; }

static inline INLINE uint32_t load_unit(uint64_t entry) {
  return __atomic_load_n(AT(uint32_t, entry), __ATOMIC_RELAXED);
}

static inline INLINE uint64_t leaf_entry(uint64_t address) {
  return shadow_directory_entry(load_unit(shadow_top_entry(address)), address);
}

static inline INLINE uint32_t find_leaf(uint64_t address) { return load_unit(leaf_entry(address)); }

// Gives the page a leaf of its own, with the entries that it had. Ends the process if there is no
// memory for one: an entry is never dropped.
SLOW_PATH uint32_t bastion_make_leaf(uint64_t address);

static inline INLINE uint32_t writable_leaf(uint64_t address) {
  const uint32_t leaf = find_leaf(address);
  return UNLIKELY(leaf <= SHADOW_ZERO_LEAF) ? bastion_make_leaf(address) : leaf;
}

// Sets a whole page to SHADOW_ABSENT or SHADOW_ZERO_LEAF, and takes its leaf back for reuse.
void bastion_reset_page(uint64_t address, uint32_t leaf);

static inline INLINE uint64_t repeat_byte(uint64_t byte) {
  return (byte & 0xff) * UINT64_C(0x0101010101010101);
}

static inline INLINE bool class_matches(uint8_t found, uint64_t wanted) {
  return found == wanted || (found == SHADOW_CLASS_ANY && wanted != SHADOW_CLASS_BINDING);
}

// How many of `size` bytes from `address` lie in its page.
static inline INLINE uint64_t within_page(uint64_t address, uint64_t size) {
  const uint64_t room = SHADOW_PAGE_SIZE - (address & (SHADOW_PAGE_SIZE - 1));
  return size < room ? size : room;
}

static inline void table_set(uint64_t offset, uint64_t byte, uint64_t size) {
  const uint64_t end = offset + size;
  for (; offset + 8 <= end; offset += 8) *AT(loose_u64, offset) = repeat_byte(byte);
  for (; offset < end; ++offset) *AT(uint8_t, offset) = (uint8_t)byte;
}
