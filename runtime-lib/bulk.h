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
  UNWATCH,      // Watched bytes lose their entries.
  CLEAR,        // Watched bytes take the program's zeros, and the others lose their entries.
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
  if (operation != CLEAR && operation != UNWATCH)
    __builtin_memcpy(&real, bytes, width);  // NOLINT(clang-analyzer-security.insecureAPI.*)
  const lanes old_values = get_lanes(target, width);
  const lanes old_classes = get_lanes(target + SHADOW_PAGE_SIZE, width);
  const lanes values = get_lanes(source, width);
  const lanes classes = get_lanes(source + SHADOW_PAGE_SIZE, width);
  const lanes to_watched = watched_lanes(old_classes);
  const lanes from_watched = watched_lanes(classes);
  const lanes from_foreign = (lanes)(classes == SHADOW_CLASS_FOREIGN);
  const lanes is_field = (lanes)(classes == SHADOW_CLASS_WATCHED_FIELD) | from_foreign |
                         (~from_watched & (lanes)((values & (lanes)(classes != 0)) == real));

  // What a byte becomes if it is watched, and if it is not.
  lanes watched_values = pick(from_watched, values, real);
  lanes watched_classes = all(SHADOW_CLASS_WATCHED) | (is_field & 1);
  lanes other_values = old_values;
  lanes other_classes = old_classes;
  if (operation == MOVE_STRUCT || operation == MOVE_BYTES) {
    other_values = pick(from_foreign, real, values);
    other_classes = classes | from_foreign;
    if (operation == MOVE_BYTES) other_classes = pick(from_watched, is_field, other_classes);
  } else if (operation == UNWATCH) {
    watched_classes = all(SHADOW_CLASS_NONE);
  } else if (operation == CLEAR) {
    watched_values = real;
    watched_classes = all(SHADOW_CLASS_WATCHED_FIELD);
    other_classes = all(SHADOW_CLASS_NONE);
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
  if (operation != UNWATCH)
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

static inline INLINE bool is_move(enum operation operation) { return operation <= MOVE_BYTES; }

// By the marks alone. Each range lies in one page.
static inline INLINE bool may_change(enum operation operation, uint64_t to, uint64_t from,
                                     uint64_t size) {
  const uint64_t target = find_page(to);
  if (!is_move(operation) && operation <= UNWATCH) return may_be_watched(target, to, size);
  if ((uint32_t)target == SHADOW_SHARED_LEAF) return false;
  if (!is_move(operation)) return operation != CLEAR || may_be_used(target, to, size);
  const uint64_t source = find_page(from);
  return (may_be_used(target, to, size) || may_be_used(source, from, size)) &&
         (target != source || (uint32_t)target >= SHADOW_FIRST_FREE_UNIT);
}

// Returns the marks that the strip no longer needs, if all of it was written.
static inline INLINE uint64_t apply_in_strip(enum operation operation, const uint8_t* to,
                                             uint64_t from, uint64_t size) {
  const uint64_t at = (uint64_t)to;
  const uint64_t page = find_page(at);
  const uint64_t source_page = find_page(from);
  const uint64_t source = shadow_value_offset(source_page, from);
  const uint64_t all_marks = marks_for(at, size, true);
  if (operation == MOVE_BYTES && is_blank(shadow_value_offset(page, at), source, size))
    return all_marks;
  const bool watches = operation == WATCH || operation == KEEP ||
                       (operation == MOVE_STRUCT && may_be_watched(source_page, from, size));
  const uint64_t target = writable_offset(at, size, watches);
  UNLOCK_TABLE();
  if (size >= 16) {
    apply_in_steps(operation, target, source, to, size, 16);
  } else if (size >= 4) {
    apply_in_steps(operation, target, source, to, size, 4);
  } else {
    apply_in_steps(operation, target, source, to, size, 1);
  }
  if (operation == UNWATCH) return all_marks & ~marks_for(at, size, false);
  const bool empties =
      operation == CLEAR || (is_move(operation) && !may_be_used(source_page, from, size));
  return empties && !may_be_watched(page, at, size) ? all_marks : 0;
}

static inline INLINE void apply_in_page(enum operation operation, const uint8_t* to, uint64_t from,
                                        uint64_t size) {
  uint64_t needless = 0;
  for (uint64_t done = 0, part = 0; done < size; done += part) {
    const uint64_t at = (uint64_t)to + done;
    part = within_strip(at, size - done);
    if (!may_change(operation, at, from + done, part)) continue;
    const uint64_t marks = apply_in_strip(operation, to + done, from + done, part);
    if (part == SHADOW_STRIP_SIZE) needless |= marks;
  }
  if (needless != 0) bastion_unmark((uint64_t)to, needless);
}

static inline INLINE void apply_to_range(enum operation operation, const uint8_t* to,
                                         const uint8_t* from, uint64_t size) {
  for (uint64_t part = 0; size != 0; to += part, from += part, size -= part) {
    const uint64_t at = (uint64_t)to;
    part = within_page(at, within_page((uint64_t)from, size));
    const bool drops_page =
        part == SHADOW_PAGE_SIZE &&
        (operation == UNWATCH || (operation == CLEAR && find_leaf(at) < SHADOW_FIRST_FREE_UNIT));
    if (drops_page) {
      bastion_reset_page(at, SHADOW_ABSENT);
    } else if (may_change(operation, at, (uint64_t)from, part)) {
      apply_in_page(operation, to, (uint64_t)from, part);
    }
  }
}

static inline INLINE bool has_marks(uint64_t address, uint64_t size) {
  for (uint64_t part = 0; size != 0; address += part, size -= part) {
    part = within_page(address, size);
    if (may_be_used(find_page(address), address, part)) return true;
  }
  return false;
}

// Ranges that overlap go in pieces that do not, in the order that memmove takes.
static inline INLINE void move(enum operation operation, const uint8_t* to, const uint8_t* from,
                               uint64_t size) {
  size = to == from ? 0 : usable(to, size);
  const uint64_t distance =
      to > from ? (uint64_t)to - (uint64_t)from : (uint64_t)from - (uint64_t)to;
  if (distance < size && !has_marks((uint64_t)(to < from ? to : from), size + distance)) return;
  for (uint64_t done = 0; done < size; done += distance) {
    const uint64_t part = distance < size - done ? distance : size - done;
    const uint64_t start = to > from ? size - done - part : done;
    apply_to_range(operation, to + start, from + start, part);
  }
}
