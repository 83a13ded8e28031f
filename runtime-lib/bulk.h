// What a bulk write does to a large program's entries. All of it is inlined, so that each operation
// keeps only its own part.
#pragma once

#include <emmintrin.h>

#include "runtime-lib/table.h"

typedef uint64_t word_pair __attribute__((vector_size(16)));

// What a bulk operation does to the entries of its target.
enum operation {
  MOVE_STRUCT,  // They become those of the source.
  MOVE_BYTES,   // The same, but nothing comes to be watched.
  MOVE_TEXT,    // Only watched bytes change.
  REFRESH,      // Watched bytes take the program's.
  SPOIL,        // Watched bytes come to differ from the program's.
  ADOPT,        // All take the program's, whichever field they may be.
  WATCH,        // All take the program's, and are watched.
  KEEP,         // Those that are not watched yet do.
};

static inline INLINE lanes pick(lanes mask, lanes yes, lanes no) {
  return (mask & yes) | (~mask & no);
}

static inline INLINE lanes all(uint8_t byte) { return (lanes){0} + byte; }

static inline INLINE lanes watched_lanes(lanes classes) {
  return (lanes)((classes | 1) == SHADOW_CLASS_WATCHED_FIELD);
}

static inline INLINE lanes get_lanes(uint64_t offset, uint64_t width) {
  return width == sizeof(lanes) ? *AT(lanes, offset) : (lanes)(word_pair){get(offset, width), 0};
}

static inline INLINE void put_lanes(uint64_t offset, uint64_t width, lanes bytes) {
  if (width == sizeof(lanes)) {
    *AT(lanes, offset) = bytes;
  } else {
    put(offset, width, ((word_pair)bytes)[0]);
  }
}

// `target` and `source` are offsets of values in the table; `bytes` is the target in the program.
static inline INLINE void apply(enum operation operation, uint64_t target, uint64_t source,
                                const uint8_t* bytes, uint64_t width) {
  lanes real = {0};
  __builtin_memcpy(&real, bytes, width);  // NOLINT(clang-analyzer-security.insecureAPI.*)
  const lanes old_values = get_lanes(target, width);
  const lanes old_classes = get_lanes(target + SHADOW_PAGE_SIZE, width);
  const lanes values = get_lanes(source, width);
  const lanes classes = get_lanes(source + SHADOW_PAGE_SIZE, width);
  const lanes to_watched = watched_lanes(old_classes);
  const lanes from_watched = watched_lanes(classes);
  const lanes from_foreign = (lanes)(classes == SHADOW_CLASS_FOREIGN);
  const lanes is_field = (lanes)(classes == SHADOW_CLASS_WATCHED_FIELD) | from_foreign |
                         (~from_watched & (lanes)(classes != 0) & (lanes)(values == real));

  // What a byte becomes if it is watched, and if it is not.
  lanes watched_values = pick(from_watched, values, real);
  lanes watched_classes = all(SHADOW_CLASS_WATCHED) | (is_field & 1);
  lanes other_values = old_values;
  lanes other_classes = old_classes;
  if (operation == MOVE_STRUCT || operation == MOVE_BYTES) {
    other_values = pick(from_foreign, real, values);
    other_classes = classes | from_foreign;
    if (operation == MOVE_BYTES) other_classes = pick(from_watched, is_field, other_classes);
  } else if (operation == ADOPT) {
    watched_values = other_values = real;
    watched_classes = all(SHADOW_CLASS_WATCHED_FIELD);
    other_classes = all(SHADOW_CLASS_ANY);
  } else if (operation == WATCH || operation == KEEP) {
    if (operation == WATCH) watched_values = real;
    other_values = real;
    other_classes = watched_classes;
  } else {
    if (operation != MOVE_TEXT) watched_values = operation == SPOIL ? ~real : real;
    watched_classes = all(SHADOW_CLASS_WATCHED);
  }
  put_lanes(target, width, pick(to_watched, watched_values, other_values));
  put_lanes(target + SHADOW_PAGE_SIZE, width, pick(to_watched, watched_classes, other_classes));
}

// Whether a range has no entry on either side, as is usual for text. A short one is read from
// before its start, where the leaf's values are.
static inline INLINE bool is_blank(uint64_t target, uint64_t source, uint64_t size) {
  for (uint64_t i = 0; i < size; i += sizeof(lanes)) {
    const uint64_t last = size - i < sizeof(lanes) ? size - sizeof(lanes) : i;
    const lanes classes =
        *AT(lanes, target + SHADOW_PAGE_SIZE + last) | *AT(lanes, source + SHADOW_PAGE_SIZE + last);
    // The last lanes are those of the range's end.
    const unsigned used = ~(unsigned)_mm_movemask_epi8((__m128i)(classes == 0)) & 0xffff;
    if (used >> (size < sizeof(lanes) ? sizeof(lanes) - size : 0) != 0) return false;
  }
  return true;
}

// The two ranges are the same, or do not overlap, so a lane may be done twice.
static inline INLINE void apply_in_steps(enum operation operation, uint64_t target, uint64_t source,
                                         const uint8_t* bytes, uint64_t size, uint64_t width) {
  const uint64_t last = size - width;
#pragma clang loop unroll(disable) vectorize(disable)
  for (uint64_t next = 0; next < size; next += width) {
    const uint64_t i = next < last ? next : last;
    apply(operation, target + i, source + i, bytes + i, width);
  }
}

// Where some bytes of one page start, and that page's leaf and marks.
struct stretch {
  uint64_t address;
  uint64_t page;
};

static inline INLINE uint64_t offset_of(struct stretch bytes) {
  return shadow_value_offset(bytes.page, bytes.address);
}

// By the marks alone.
static inline INLINE bool may_change(enum operation operation, struct stretch to,
                                     struct stretch from, uint64_t size) {
  if (operation > MOVE_BYTES && operation <= SPOIL)
    return may_be_watched(to.page, to.address, size);
  if ((uint32_t)to.page == SHADOW_SHARED_LEAF) return false;
  if (operation > SPOIL) return true;
  return (may_be_used(to.page, to.address, size) || may_be_used(from.page, from.address, size)) &&
         (to.page != from.page || (uint32_t)to.page >= SHADOW_FIRST_FREE_UNIT);
}

static inline INLINE void apply_to_stretch(enum operation operation, struct stretch to,
                                           struct stretch from, const uint8_t* bytes,
                                           uint64_t size) {
  const bool watches = operation == WATCH || operation == KEEP ||
                       (operation == MOVE_STRUCT && may_be_watched(from.page, from.address, size));
  const uint64_t marks = marks_for(to.address, size, watches);
  if (UNLIKELY((to.page & marks) != marks)) to.page = bastion_mark(to.address, marks);
  UNLOCK_TABLE();
  if (size >= 16) {
    apply_in_steps(operation, offset_of(to), offset_of(from), bytes, size, 16);
  } else if (size >= 4) {
    apply_in_steps(operation, offset_of(to), offset_of(from), bytes, size, 4);
  } else {
    apply_in_steps(operation, offset_of(to), offset_of(from), bytes, size, 1);
  }
}

// What only changes entries goes a strip at a time, so that marks do not spread.
static inline INLINE void apply_in_page(enum operation operation, struct stretch to,
                                        struct stretch from, const uint8_t* bytes, uint64_t size) {
  for (uint64_t part = 0; size != 0;
       to.address += part, from.address += part, bytes += part, size -= part) {
    part = operation > SPOIL ? size : within_strip(to.address, size);
    if (!may_change(operation, to, from, part)) continue;
    if (operation != MOVE_BYTES || !is_blank(offset_of(to), offset_of(from), part)) {
      apply_to_stretch(operation, to, from, bytes, part);
    } else if (part == SHADOW_STRIP_SIZE) {
      bastion_unmark(to.address, marks_for(to.address, part, true));
    }
  }
}

static inline INLINE void apply_to_range(enum operation operation, const uint8_t* to,
                                         const uint8_t* from, uint64_t size) {
  for (uint64_t part = 0; size != 0; to += part, from += part, size -= part) {
    const struct stretch target = {(uint64_t)to, find_page((uint64_t)to)};
    const struct stretch source = {(uint64_t)from,
                                   operation > MOVE_TEXT ? target.page : find_page((uint64_t)from)};
    part = within_page(target.address, within_page(source.address, size));
    if (may_change(operation, target, source, part))
      apply_in_page(operation, target, source, to, part);
  }
}

static inline INLINE bool overlap(const void* to, const void* from, uint64_t size) {
  return (uint64_t)to - (uint64_t)from < size || (uint64_t)from - (uint64_t)to < size;
}
