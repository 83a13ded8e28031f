// Watched memory and bulk writes, as a large program keeps them. Such a program cannot tell at link
// time what a write may hit, so each write looks at the classes that are there.
#include <emmintrin.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "runtime-lib/bastion_runtime.h"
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

static inline INLINE bool is_needless(enum operation operation, uint32_t target, uint32_t source) {
  if (target >= SHADOW_FIRST_FREE_UNIT) return false;
  if (operation == MOVE_STRUCT || operation == MOVE_BYTES) {
    return target == source || target == SHADOW_SHARED_LEAF;
  }
  return operation <= SPOIL || target == SHADOW_SHARED_LEAF;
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

static inline INLINE void apply_in_page(enum operation operation, uint64_t target, uint64_t source,
                                        const uint8_t* bytes, uint64_t size) {
  UNLOCK_TABLE();
  if (size >= 16) {
    apply_in_steps(operation, target, source, bytes, size, 16);
  } else if (size >= 4) {
    apply_in_steps(operation, target, source, bytes, size, 4);
  } else {
    apply_in_steps(operation, target, source, bytes, size, 1);
  }
}

static inline INLINE void apply_to_range(enum operation operation, const uint8_t* to,
                                         const uint8_t* from, uint64_t size) {
  while (size != 0) {
    const uint64_t at = (uint64_t)to;
    const uint64_t part = within_page(at, within_page((uint64_t)from, size));
    const uint32_t target_leaf = find_leaf(at);
    const uint32_t source_leaf = find_leaf((uint64_t)from);
    const uint64_t source = shadow_value_offset(source_leaf, (uint64_t)from);
    if (!is_needless(operation, target_leaf, source_leaf) &&
        (operation == MOVE_STRUCT || operation > SPOIL ||
         !is_blank(shadow_value_offset(target_leaf, at), source, part))) {
      apply_in_page(operation, shadow_value_offset(writable_leaf(at), at), source, to, part);
    }
    to += part;
    from += part;
    size -= part;
  }
}

// Ranges that overlap go in pieces that do not, in the order that memmove takes.
static inline INLINE void move(enum operation operation, const uint8_t* to, const uint8_t* from,
                               uint64_t size) {
  size = to == from ? 0 : usable(to, size);
  const uint64_t distance =
      to > from ? (uint64_t)to - (uint64_t)from : (uint64_t)from - (uint64_t)to;
  for (uint64_t done = 0; done < size; done += distance) {
    const uint64_t part = distance < size - done ? distance : size - done;
    const uint64_t start = to > from ? size - done - part : done;
    apply_to_range(operation, to + start, from + start, part);
  }
}

OUT_OF_LINE void __bastion_move_struct(const void* address, const void* source, uint64_t size) {
  move(MOVE_STRUCT, address, source, size);
}

OUT_OF_LINE void __bastion_move_bytes(const void* address, const void* source, uint64_t size) {
  move(MOVE_BYTES, address, source, size);
}

OUT_OF_LINE void __bastion_move_text(const void* address, const void* source, uint64_t size) {
  move(MOVE_TEXT, address, source, size);
}

OUT_OF_LINE void __bastion_refresh(const void* address, uint64_t size, uint64_t damaged) {
  if (UNLIKELY(damaged)) {
    apply_to_range(SPOIL, address, address, usable(address, size));
  } else {
    apply_to_range(REFRESH, address, address, usable(address, size));
  }
}

// The buffer may be shorter than the guess, and its neighbours are then another thread's to write:
// only bytes that differ are touched.
OUT_OF_LINE void __bastion_refresh_unsized(const void* address, uint64_t size) {
  const uint8_t* bytes = address;
  for (size = usable(address, size); size != 0; --size, ++bytes) {
    const uint64_t offset = shadow_value_offset(find_leaf((uint64_t)bytes), (uint64_t)bytes);
    if (!shadow_is_watched(get(offset + SHADOW_PAGE_SIZE, 1))) return;
    if (get(offset, 1) == *bytes) continue;
    UNLOCK_TABLE();
    put(offset, 1, *bytes);
  }
}

// The text need not end in a NUL, so only watched bytes are read.
OUT_OF_LINE void __bastion_refresh_given(const char* text, uint64_t limit) {
  const uint64_t library_frames = UINT64_C(1) << 20;
  if ((uint64_t)text - (uint64_t)__builtin_frame_address(0) > library_frames) return;
  for (uint64_t i = 0; i < usable(text, limit); ++i) {
    if (!is_watched_at((uint64_t)text + i)) continue;
    __bastion_refresh_unsized(text + i, 1);
    if (text[i] == '\0') return;
  }
}

OUT_OF_LINE void __bastion_refresh_vector(const void* vector, uint64_t count, uint64_t size) {
  const struct iovec* parts = vector;
  size = usable(vector, size);
  for (uint64_t i = 0; i < count && size != 0; ++i) {
    const uint64_t part = parts[i].iov_len < size ? parts[i].iov_len : size;
    __bastion_refresh(parts[i].iov_base, part, 0);
    size -= part;
  }
}

OUT_OF_LINE void __bastion_refresh_message(const void* header, uint64_t size) {
  const struct msghdr* message = header;
  if (message == NULL || (int64_t)size < 0) return;
  __bastion_refresh(message, sizeof *message, 0);
  __bastion_refresh_vector(message->msg_iov, message->msg_iovlen, size);
  __bastion_refresh_unsized(message->msg_name, message->msg_namelen);
  __bastion_refresh(message->msg_control, message->msg_controllen, 0);
}

OUT_OF_LINE void __bastion_adopt(const void* address, uint64_t size) {
  apply_to_range(ADOPT, address, address, usable(address, size));
}

OUT_OF_LINE void __bastion_adopt_zeros(const void* address, uint64_t size) {
  const uint8_t* at = address;
  for (size = usable(address, size); size != 0;) {
    const uint64_t part = within_page((uint64_t)at, size);
    const uint32_t leaf = find_leaf((uint64_t)at);
    if (part == SHADOW_PAGE_SIZE && leaf < SHADOW_FIRST_FREE_UNIT) {
      bastion_reset_page((uint64_t)at, SHADOW_ZERO_LEAF);
    } else if (leaf != SHADOW_ZERO_LEAF) {
      apply_to_range(ADOPT, at, at, part);
    }
    at += part;
    size -= part;
  }
}

OUT_OF_LINE void __bastion_watch(const void* address, uint64_t size) {
  if (size <= BASTION_LARGEST_WATCHED)
    apply_to_range(WATCH, address, address, usable(address, size));
}

OUT_OF_LINE void __bastion_keep_watching(const void* address, uint64_t size) {
  if (usable(address, size) == 0 || size > BASTION_LARGEST_WATCHED) return;
  // Whatever another thread may be writing has been watched since its address was first taken.
  const uint64_t first = (uint64_t)address;
  if (!is_watched_at(first) || !is_watched_at(first + size - 1))
    apply_to_range(KEEP, address, address, size);
}

OUT_OF_LINE void __bastion_watch_strings(char* const* vector) {
  for (; vector != NULL && *vector != NULL; ++vector) {
    __bastion_watch(*vector, __bastion_string_size(*vector, UINT64_MAX));
  }
}

OUT_OF_LINE uint64_t __bastion_watched_damaged(const void* address, uint64_t size) {
  const uint8_t* bytes = address;
  for (size = usable(address, size); size != 0; --size, ++bytes) {
    if (__bastion_read_watched(bytes, 1, *bytes) != *bytes) return 1;
  }
  return 0;
}

SLOW_PATH static uint64_t read_watched_bytes(uint64_t address, uint64_t size, uint64_t value) {
  for (uint64_t i = 0; i < size; ++i) {
    if (!is_watched_at(address + i)) continue;
    const uint64_t byte = get(shadow_value_offset(find_leaf(address + i), address + i), 1);
    value = (value & ~(UINT64_C(0xff) << (i * 8))) | byte << (i * 8);
  }
  return value;
}

SLOW_PATH static void update_bytes(uint64_t address, uint64_t size, uint64_t twin) {
  UNLOCK_TABLE();
  for (uint64_t i = 0; i < size; ++i) {
    const uint64_t offset = shadow_value_offset(find_leaf(address + i), address + i);
    if (!shadow_is_watched(get(offset + SHADOW_PAGE_SIZE, 1))) continue;
    put(offset, 1, twin >> (i * 8));
    put(offset + SHADOW_PAGE_SIZE, 1, SHADOW_CLASS_WATCHED);
  }
}

static inline INLINE bool is_all_watched(uint64_t address, uint64_t offset, uint64_t size) {
  return size == 1 || (is_plain(address, size) &&
                       (get(offset + SHADOW_PAGE_SIZE, size) | low_bytes(repeat_byte(1), size)) ==
                           low_bytes(repeat_byte(SHADOW_CLASS_WATCHED_FIELD), size));
}

INLINE uint64_t __bastion_read_watched(const void* address, uint64_t size, uint64_t value) {
  if (!table_exists()) return value;
  const uint64_t at = (uint64_t)address;
  const uint64_t offset = shadow_value_offset(find_leaf(at), at);
  if (!shadow_is_watched(get(offset + SHADOW_PAGE_SIZE, 1))) return value;
  return is_all_watched(at, offset, size) ? get(offset, size) : read_watched_bytes(at, size, value);
}

INLINE void __bastion_update(const void* address, uint64_t size, uint64_t twin) {
  const uint64_t at = (uint64_t)address;
  if (table_exists() && UNLIKELY(is_watched_at(at))) update_bytes(at, size, twin);
}

SMALL_CALL void __bastion_update_apart(const void* address, uint64_t size, uint64_t twin) {
  __bastion_update(address, size, twin);
}

SLOW_PATH static void update_copied(const uint8_t* address, const uint8_t* source) {
  const uint8_t damage = __bastion_read_watched(source, 1, *source) ^ *source;
  update_bytes((uint64_t)address, 1, *address ^ (source == address ? 0 : damage));
}

INLINE void __bastion_update_copied(const void* address, const void* source) {
  if (table_exists() && UNLIKELY(is_watched_at((uint64_t)address))) update_copied(address, source);
}

SMALL_CALL static void write_for_host(const void* address, uint64_t size, uint64_t twin) {
  if (!table_exists()) return;
  ctx_write_mem(address, size, twin,
                is_watched_at((uint64_t)address) ? SHADOW_CLASS_WATCHED_FIELD : SHADOW_CLASS_ANY);
}

INLINE void __bastion_guest_write(const void* address, uint64_t size, uint64_t twin) {
  if (bastion_module.host_takes_guests) write_for_host(address, size, twin);
}
