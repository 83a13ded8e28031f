// Access to the shadow table through gs. Nothing here locks or calls libc, so it is safe in
// threads, signal handlers and forked children.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/single_threaded.h>

#include "runtime-lib/keys.h"

typedef uint64_t __attribute__((aligned(1), may_alias)) loose_u64;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose_u32;
typedef uint16_t __attribute__((aligned(1), may_alias)) loose_u16;
typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

// NOLINTBEGIN(performance-no-int-to-ptr,bugprone-macro-parentheses): offsets from gs.
#define AT(type, offset) ((__seg_gs type*)(uint64_t)(offset))
// The program's own memory.
#define REAL(type, address) ((const type*)(uint64_t)(address))
// NOLINTEND(performance-no-int-to-ptr,bugprone-macro-parentheses)
#define HEADER(field) AT(uint64_t, __builtin_offsetof(struct shadow_header, field))

// A directory's entry is a leaf in its low half, and then these. Policy version 1 has a bit for
// each sixteenth of a page where PAGE_IN_USE is, and others above it.
#define PAGE_IN_USE (UINT64_C(0xffff) << 32)  // The leaf is the page's own, and may have entries.
#define PAGE_IS_SHARED (UINT64_C(1) << 63)    // Other processes use the same leaf.
enum { PAGE_TAG_SHIFT = 48 };

// Comes before any other use of the table, since it also makes that readable.
static inline INLINE bool table_exists(void) {
  if (bastion_in_library && bastion_module.table_use == BASTION_SKIP_TABLE) return false;
  if (UNLIKELY(table_key() != 0)) bastion_allow_reading();
  return true;
}

// Makes earlier stores visible before later loads. The mfence that clang would emit for this costs
// several times as much.
static inline INLINE void full_fence(void) {
  __asm__ volatile("lock orl $0, -64(%%rsp)" : : : "memory", "cc");
}

static inline INLINE uint32_t load_unit(uint64_t entry) {
  return __atomic_load_n(AT(uint32_t, entry), __ATOMIC_RELAXED);
}

static inline INLINE uint64_t page_entry(int64_t root, uint64_t address) {
  return shadow_directory_entry(load_unit(shadow_root_entry(root, address)), address);
}

// A page's leaf, with its flags.
static inline INLINE uint64_t find_page(int64_t root, uint64_t address) {
  return __atomic_load_n(AT(uint64_t, page_entry(root, address)), __ATOMIC_RELAXED);
}

// The offset of an address's shadow value, for reading.
static inline INLINE uint64_t value_offset(uint64_t address) {
  return shadow_value_offset(load_unit(page_entry(SHADOW_ENTRIES_ROOT, address)), address);
}

static inline INLINE uint8_t class_at(uint64_t address) {
  return *AT(uint8_t, value_offset(address) + SHADOW_PAGE_SIZE);
}

static inline INLINE bool is_in_use(uint64_t page) { return (uint16_t)(page >> 32) == UINT16_MAX; }

// The same, in one instruction, for the tree of entries. Those bits are all alike there.
static inline INLINE bool has_own_entries(uint64_t page) { return (page >> 47) & 1; }

// Gives a page a leaf of its own, with the entries that it had. Ends the process if there is no
// memory for one: an entry is never dropped.
SMALL_CALL uint64_t bastion_use_page(int64_t root, uint64_t address);

static inline INLINE uint64_t writable_page(int64_t root, uint64_t address) {
  const uint64_t page = find_page(root, address);
  return UNLIKELY(!is_in_use(page)) ? bastion_use_page(root, address) : page;
}

// Gives a page of the tree of entries another leaf.
void bastion_set_page(uint64_t address, uint64_t page);
// Makes all the pages of an address's gigabyte absent or shared, unless it has a directory of its
// own. Returns whether it did.
bool bastion_set_directory(uint64_t address, bool is_shared);
// Must come before SHADOW_FOREIGN_LEAF or SHADOW_SHARED_LEAF is used.
void bastion_prepare_foreign_leaves(void);
// The first of so many new units, which forked children share with this process.
uint32_t bastion_shared_units(uint32_t count);

static inline INLINE uint64_t repeat_byte(uint64_t byte) {
  return (byte & 0xff) * UINT64_C(0x0101010101010101);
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

// These two write no byte outside the range, whose neighbours may be another thread's.
static inline INLINE void table_fill(uint64_t offset, uint8_t byte, uint64_t size) {
  const uint64_t word = repeat_byte(byte);
  if (size >= sizeof(bytes16)) {
    const bytes16 bytes = (bytes16){0} + byte;
    *AT(bytes16, offset) = *AT(bytes16, offset + size - sizeof(bytes16)) = bytes;
#pragma clang loop unroll(disable)
    for (; size > 2 * sizeof(bytes16); size -= sizeof(bytes16))
      *AT(bytes16, offset + size - (2 * sizeof(bytes16))) = bytes;
  } else if (size >= 8) {
    *AT(loose_u64, offset) = *AT(loose_u64, offset + size - 8) = word;
  } else if (size >= 4) {
    *AT(loose_u32, offset) = *AT(loose_u32, offset + size - 4) = word;
  } else {
    *AT(uint8_t, offset) = *AT(uint8_t, offset + (size / 2)) = byte;
    *AT(uint8_t, offset + size - 1) = byte;
  }
}

static inline INLINE void table_copy(uint64_t offset, uint64_t address, uint64_t size) {
#define COPY(type, at) (*AT(type, offset + (at)) = *REAL(type, address + (at)))
  if (size >= sizeof(bytes16)) {
    COPY(bytes16, 0), COPY(bytes16, size - sizeof(bytes16));
#pragma clang loop unroll(disable)
    for (; size > 2 * sizeof(bytes16); size -= sizeof(bytes16))
      COPY(bytes16, size - (2 * sizeof(bytes16)));
  } else if (size >= 8) {
    COPY(loose_u64, 0), COPY(loose_u64, size - 8);
  } else if (size >= 4) {
    COPY(loose_u32, 0), COPY(loose_u32, size - 4);
  } else {
    COPY(uint8_t, 0);
    if (size > 1) COPY(uint8_t, 1), COPY(uint8_t, size - 1);
  }
#undef COPY
}

static inline void set_classes(uint32_t leaf, uint8_t shadow_class) {
  UNLOCK_TABLE();
  table_fill(shadow_unit_offset(leaf) + SHADOW_PAGE_SIZE, shadow_class, SHADOW_PAGE_SIZE);
}
