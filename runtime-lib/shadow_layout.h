// The shadow table's layout, for its writer (the runtime) and its reader (the monitor).
//
// The table mirrors the program's memory sparsely. For each byte it holds the value that the
// program's own code last put there, and a class that says which group of variables it was meant
// for. It starts at the gs base and holds only offsets, so ordinary memory has no pointer to it.
//
//   0                       header
//   SHADOW_TOP_OFFSET       top[address >> 30]: a directory
//   SHADOW_ARENA_OFFSET     units of 4 KiB, numbered from 0, that make up:
//     a directory           directory[(address >> 12) & 0x3ffff]: a leaf, and its marks
//     a leaf                the values of one page of the program, then their classes
//
// Directories and leaves are named by the uint32_t number of their first unit. The first units stay
// zero, so a lookup that finds no directory or leaf ends at SHADOW_CLASS_NONE without a branch.
//
// A page has 16 strips. The marks say which may have an entry, and which a watched one, so that
// work on a range can pass over the rest. The monitor has no need of them.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): this header is C too

#define SHADOW_MAGIC UINT64_C(0x574f444148535442) /* "BTSHADOW" */
#define SHADOW_VERSION 2

// The table lies at a random place in this window, which the kernel does not hand out unasked.
// Its bounds are multiples of 4 GiB so that a seccomp filter can test for it cheaply.
#define SHADOW_WINDOW_START UINT64_C(0x200000000000)
#define SHADOW_WINDOW_END UINT64_C(0x300000000000)
// The table grows upwards from its base by plain anonymous mappings, to at most this size.
#define SHADOW_MAX_SIZE (UINT64_C(1) << 40)

enum {
  SHADOW_ADDRESS_BITS = 47,
  SHADOW_TOP_SHIFT = 30,
  SHADOW_PAGE_SHIFT = 12,
  SHADOW_PAGE_SIZE = 1 << SHADOW_PAGE_SHIFT,
  SHADOW_STRIP_SIZE = SHADOW_PAGE_SIZE / 16,
  SHADOW_TOP_ENTRIES = 1 << (SHADOW_ADDRESS_BITS - SHADOW_TOP_SHIFT),
  SHADOW_DIRECTORY_ENTRIES = 1 << (SHADOW_TOP_SHIFT - SHADOW_PAGE_SHIFT),

  SHADOW_TOP_OFFSET = SHADOW_PAGE_SIZE,
  SHADOW_ARENA_OFFSET = SHADOW_TOP_OFFSET + (SHADOW_TOP_ENTRIES * 4),

  SHADOW_DIRECTORY_UNITS = SHADOW_DIRECTORY_ENTRIES * 8 / SHADOW_PAGE_SIZE,
  // A directory's entry is a leaf in its low half, and then a bit for each strip, twice.
  SHADOW_USED_MARKS = 32,
  SHADOW_WATCHED_MARKS = 48,
  SHADOW_LEAF_UNITS = 2,
  SHADOW_ABSENT = 0,
  // One leaf of zeros in SHADOW_CLASS_ANY stands for every page that is wholly zero-filled.
  SHADOW_ZERO_LEAF = SHADOW_DIRECTORY_UNITS,
  // Two in SHADOW_CLASS_FOREIGN stand for pages that a library has filled, and for those that other
  // processes may write. Entries for the latter go to a leaf that is never read.
  SHADOW_FOREIGN_LEAF = SHADOW_ZERO_LEAF + SHADOW_LEAF_UNITS,
  SHADOW_SHARED_LEAF = SHADOW_FOREIGN_LEAF + SHADOW_LEAF_UNITS,
  SHADOW_SINK_LEAF = SHADOW_SHARED_LEAF + SHADOW_LEAF_UNITS,
  SHADOW_FIRST_FREE_UNIT = SHADOW_SINK_LEAF + SHADOW_LEAF_UNITS,
};

enum {
  SHADOW_CLASS_NONE = 0,  // The program has put nothing there.
  SHADOW_CLASS_FIRST = 1,
  SHADOW_CLASS_LAST = 250,
  // Only a large program has these three; see "Large programs" in docs/arguments.md.
  SHADOW_CLASS_FOREIGN = 251,        // Whatever the program finds there is taken as meant.
  SHADOW_CLASS_WATCHED = 252,        // Every write that may hit it keeps it up to date.
  SHADOW_CLASS_WATCHED_FIELD = 253,  // The same; it also serves as SHADOW_CLASS_ANY.
  SHADOW_CLASS_BINDING = 254,        // A stamp or a binding record.
  SHADOW_CLASS_ANY = 255,            // From a write of fixed extent; matches all but BINDING.
};

struct shadow_header {
  uint64_t magic;
  uint64_t version;
  uint64_t base;              // The table's own address.
  uint64_t chunk;             // The units not yet handed out: the next one, and the end << 32.
  uint64_t claimed;           // Units of address space taken so far.
  uint64_t free_leaves;       // The first leaf given back, and a count against reuse races << 32.
  uint64_t any_posted;        // Some call has passed a value that differs from its shadow copy.
  uint64_t races[256];        // By address: volatile writes under way, and the number begun << 32.
  uint64_t shared_directory;  // One that names SHADOW_SHARED_LEAF throughout, once it is needed.
  uint64_t takes_guests;      // The program relies on its modules to keep its entries up to date.
  uint64_t key;               // The table's protection key, or 0.
};

// During a bound call, the shadow of the calling frame's own return address (its CFA - 8) holds a
// stamp, in SHADOW_CLASS_BINDING. It is erased when the call returns.
struct shadow_stamp {
  uint32_t binding;   // One more than an index into SourceFacts.bindings.
  uint32_t distance;  // How far below the stamp the binding record starts.
};

// A binding record is an array of these, by door parameter, in SHADOW_CLASS_BINDING. It too exists
// only in the shadow of the frame. Narrow values are zero-extended.
struct shadow_slot {
  uint64_t expected;  // What the program's own code computed, from shadow copies.
  uint64_t passed;    // What it passed.
};

static inline int shadow_is_watched(uint8_t shadow_class) {
  return (shadow_class | 1) == SHADOW_CLASS_WATCHED_FIELD;
}

static inline uint64_t shadow_unit_offset(uint32_t unit) {
  return SHADOW_ARENA_OFFSET + ((uint64_t)unit << SHADOW_PAGE_SHIFT);
}

// The offset of the entry that names an address's directory.
static inline uint64_t shadow_top_entry(uint64_t address) {
  return SHADOW_TOP_OFFSET + (((address >> SHADOW_TOP_SHIFT) & (SHADOW_TOP_ENTRIES - 1)) * 4);
}

// The offset of the entry that names an address's leaf.
static inline uint64_t shadow_directory_entry(uint32_t directory, uint64_t address) {
  return shadow_unit_offset(directory) +
         (((address >> SHADOW_PAGE_SHIFT) & (SHADOW_DIRECTORY_ENTRIES - 1)) * 8);
}

// The offset of an address's value. Its class is SHADOW_PAGE_SIZE further on.
static inline uint64_t shadow_value_offset(uint32_t leaf, uint64_t address) {
  return shadow_unit_offset(leaf) + (address & (SHADOW_PAGE_SIZE - 1));
}
