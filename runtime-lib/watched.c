// Watched memory and bulk writes, as a large program keeps them. Such a program cannot tell at link
// time what a write may hit, so each write looks at the classes that are there.
#include <sys/socket.h>
#include <sys/uio.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/bulk.h"

// In the order that memmove takes, by way of the shadow of a spare buffer.
OUT_OF_LINE static void move_overlapping(enum operation operation, const uint8_t* to,
                                         const uint8_t* from, uint64_t size) {
  uint8_t spare[SHADOW_STRIP_SIZE];
  for (uint64_t done = 0; to != from && done < size; done += sizeof spare) {
    const uint64_t part = size - done < sizeof spare ? size - done : sizeof spare;
    const uint64_t start = to > from ? size - done - part : done;
    __bastion_copy(spare, from + start, part);
    if (operation == MOVE_STRUCT) __bastion_move_struct(to + start, spare, part);
    if (operation == MOVE_BYTES) __bastion_move_bytes(to + start, spare, part);
    if (operation == MOVE_TEXT) __bastion_move_text(to + start, spare, part);
  }
  __bastion_erase(spare, sizeof spare);
}

static inline INLINE void move_any(enum operation operation, const uint8_t* to, const uint8_t* from,
                                   uint64_t size) {
  size = usable(to, size);
  if (UNLIKELY(overlap(to, from, size))) {
    move_overlapping(operation, to, from, size);
  } else {
    apply_to_range(operation, to, from, size);
  }
}

OUT_OF_LINE void __bastion_move_struct(const void* address, const void* source, uint64_t size) {
  move_any(MOVE_STRUCT, address, source, size);
}

OUT_OF_LINE void __bastion_move_bytes(const void* address, const void* source, uint64_t size) {
  move_any(MOVE_BYTES, address, source, size);
}

OUT_OF_LINE void __bastion_move_text(const void* address, const void* source, uint64_t size) {
  move_any(MOVE_TEXT, address, source, size);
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
  if (usable(address, size) == 0 || !is_in_watched_strip((uint64_t)address)) return;
  for (; size != 0; --size, ++bytes) {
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

SMALL_CALL static void update_bytes(uint64_t address, uint64_t size, uint64_t twin) {
  const uint64_t first = shadow_value_offset(find_leaf(address), address);
  if (!shadow_is_watched(get(first + SHADOW_PAGE_SIZE, 1))) return;
  UNLOCK_TABLE();
  const uint64_t step = is_all_watched(address, first, size) ? size : 1;
  for (uint64_t i = 0; i < size; i += step) {
    const uint64_t offset = shadow_value_offset(find_leaf(address + i), address + i);
    if (!shadow_is_watched(get(offset + SHADOW_PAGE_SIZE, 1))) continue;
    put(offset, step, twin >> (i * 8));
    put(offset + SHADOW_PAGE_SIZE, step, repeat_byte(SHADOW_CLASS_WATCHED));
  }
}

INLINE void __bastion_update(const void* address, uint64_t size, uint64_t twin) {
  const uint64_t at = (uint64_t)address;
  if (table_exists() && UNLIKELY(is_in_watched_strip(at))) update_bytes(at, size, twin);
}

SMALL_CALL void __bastion_update_apart(const void* address, uint64_t size, uint64_t twin) {
  const uint64_t at = (uint64_t)address;
  if (table_exists() && UNLIKELY(is_watched_at(at))) update_bytes(at, size, twin);
}

SMALL_CALL static void update_copied(const uint8_t* address, const uint8_t* source) {
  if (!is_watched_at((uint64_t)address)) return;
  const uint8_t damage = __bastion_read_watched(source, 1, *source) ^ *source;
  update_bytes((uint64_t)address, 1, *address ^ (source == address ? 0 : damage));
}

INLINE void __bastion_update_copied(const void* address, const void* source) {
  if (table_exists() && UNLIKELY(is_in_watched_strip((uint64_t)address)))
    update_copied(address, source);
}

SMALL_CALL static void write_for_host(const void* address, uint64_t size, uint64_t twin) {
  if (!table_exists()) return;
  ctx_write_mem(address, size, twin,
                is_watched_at((uint64_t)address) ? SHADOW_CLASS_WATCHED_FIELD : SHADOW_CLASS_ANY);
}

INLINE void __bastion_guest_write(const void* address, uint64_t size, uint64_t twin) {
  if (bastion_module.host_takes_guests) write_for_host(address, size, twin);
}
