// Making entries and ending them.
#include <malloc.h>

#include "runtime-lib/entries.h"

enum { TRIM_AFTER = 16 << 20, MOST_PAUSES = 1 << 26 };

// The trim may be that of a thread which fork has left behind, or which this signal handler has
// interrupted, so the wait has an end.
SLOW_PATH static uint64_t wait_for_trim(void) {
  for (int i = 0; i < MOST_PAUSES && (__atomic_load_n(HEADER(sweeps), __ATOMIC_ACQUIRE) & 1); ++i)
    __builtin_ia32_pause();
  return __atomic_and_fetch(HEADER(sweeps), ~UINT64_C(1), __ATOMIC_SEQ_CST);
}

// Makes entries for some bytes of one page. Their values are at `values`.
static inline INLINE void put_entries(uint64_t address, uint64_t values, uint64_t size,
                                      uint8_t shadow_class) {
  const uint64_t page = writable_page(SHADOW_ENTRIES_ROOT, address);
  if (UNLIKELY((uint32_t)page == SHADOW_SINK_LEAF)) return;
  const uint64_t offset = shadow_value_offset(page, address);
  table_copy(offset, values, size);
  table_fill(offset + SHADOW_PAGE_SIZE, shadow_class, size);
  const uint8_t tag = tag_of(page);
  if (size > SHADOW_LINE_SIZE || !__libc_single_threaded || !set_short_filter(address, size, tag))
    bastion_set_filter(address, size, tag);
}

SMALL_CALL static void put_range(uint64_t address, uint64_t values, uint64_t size,
                                 uint8_t shadow_class) {
  UNLOCK_TABLE();
  uint64_t sweeps = 0;
  do {
    sweeps = __atomic_load_n(HEADER(sweeps), __ATOMIC_ACQUIRE);
    if (UNLIKELY(sweeps & 1)) sweeps = wait_for_trim();
    for (uint64_t done = 0, part = 0; done < size; done += part) {
      part = within_page(address + done, size - done);
      put_entries(address + done, values + done, part, shadow_class);
    }
    if (!__libc_single_threaded) full_fence();
  } while (UNLIKELY(__atomic_load_n(HEADER(sweeps), __ATOMIC_ACQUIRE) != sweeps));
}

// The offset for a few new entries in a page that has had some before, in a process whose one
// thread cannot be trimming the table. Otherwise 0.
static inline INLINE uint64_t ready_offset(uint64_t address, uint64_t size) {
  const uint64_t page = find_page(SHADOW_ENTRIES_ROOT, address);
  if (size - 1 >= SHADOW_LINE_SIZE || (address ^ (address + size - 1)) >= SHADOW_PAGE_SIZE ||
      !has_own_entries(page) || !__libc_single_threaded ||
      !set_short_filter(address, size, tag_of(page))) {
    return 0;
  }
  return shadow_value_offset(page, address);
}

void bastion_put_entry(uint64_t address, uint8_t value, uint8_t shadow_class) {
  put_range(address, (uint64_t)&value, 1, shadow_class);
}

void bastion_put_entries(uint64_t address, uint64_t size, uint8_t shadow_class) {
  put_range(address, address, size, shadow_class);
}

SMALL_CALL static void put_value(uint64_t address, uint64_t size, uint64_t value,
                                 uint8_t shadow_class) {
  put_range(address, (uint64_t)&value, size, shadow_class);
}

OUT_OF_LINE void ctx_write_mem(const void* address, uint64_t size, uint64_t value,
                               uint64_t shadow_class) {
  if (!table_exists()) return;
  UNLOCK_TABLE();
  const uint64_t offset = ready_offset((uint64_t)address, size);
  if (offset != 0 && size == 8) {
    *AT(loose_u64, offset) = value;
    *AT(loose_u64, offset + SHADOW_PAGE_SIZE) = repeat_byte(shadow_class);
  } else if (offset != 0 && size == 4) {
    *AT(loose_u32, offset) = value;
    *AT(loose_u32, offset + SHADOW_PAGE_SIZE) = repeat_byte(shadow_class);
  } else {
    put_value((uint64_t)address, size, value, shadow_class);
  }
}

// Checks of private memory need an entry, so a vast block gets pages that are given up.
SLOW_PATH static void give_up_pages(uint64_t address, uint64_t size) {
  bastion_prepare_foreign_leaves();
  for (uint64_t part = 0; size != 0; address += part, size -= part) {
    part = within_page(address, size);
    if (part == SHADOW_PAGE_SIZE && find_page(SHADOW_ENTRIES_ROOT, address) == SHADOW_ABSENT) {
      bastion_set_page(address, SHADOW_FOREIGN_LEAF);
    } else if (find_page(SHADOW_ENTRIES_ROOT, address) != SHADOW_FOREIGN_LEAF) {
      put_range(address, address, part, SHADOW_CLASS_FOREIGN);
    }
  }
}

// Gives an entry to each byte that has none.
SMALL_CALL static void fill_gaps(uint64_t address, uint64_t end, uint8_t shadow_class) {
  FOR_EACH_GROUP(group, address, end) {
    for (uint32_t left = between(group, SHADOW_FIRST_PRIVATE, UINT8_MAX); left != 0;) {
      const uint64_t first = group.address + __builtin_ctz(left);
      if (first > address) put_range(address, address, first - address, shadow_class);
      const uint32_t carried = left + (left & -left);  // Clears the lowest run of ones.
      address = group.address + __builtin_ctz(carried);
      left &= carried;
    }
  }
  if (end > address) put_range(address, address, end - address, shadow_class);
}

OUT_OF_LINE void __bastion_track(const void* address, uint64_t size, uint64_t shadow_class) {
  const uint64_t first = (uint64_t)address;
  size = usable(address, size);
  if (size > BASTION_LARGEST_TRACKED) {
    if ((uint8_t)shadow_class < SHADOW_FIRST_FIELD) give_up_pages(first, size);
  } else if ((shadow_class & BASTION_KEEPS) != 0) {
    // The address of a field of no struct at all may be worked out, as by the old offsetof.
    if (size != 0 && first >= BASTION_LARGEST_TRACKED &&
        (class_at(first) == SHADOW_CLASS_NONE || class_at(first + size - 1) == SHADOW_CLASS_NONE))
      fill_gaps(first, first + size, shadow_class);
  } else if (size != 0) {
    put_range(first, first, size, shadow_class);
  }
}

OUT_OF_LINE void __bastion_track_each(const void* address, uint64_t total, uint64_t stride,
                                      uint64_t size, uint64_t shadow_class) {
  total = usable(address, total);
  if (total > BASTION_LARGEST_TRACKED) return __bastion_track(address, total, shadow_class);
  for (uint64_t at = 0; at + size <= total; at += stride)
    __bastion_track((const char*)address + at, size, shadow_class);
}

OUT_OF_LINE static void track_unless_given_up(const void* address, uint64_t size,
                                              uint64_t shadow_class) {
  if (usable(address, size) == 0 || class_at((uint64_t)address) == SHADOW_CLASS_FOREIGN) return;
  if (size > BASTION_LARGEST_TRACKED) return __bastion_forget(address, size);
  put_range((uint64_t)address, (uint64_t)address, size, shadow_class);
}

static inline INLINE void track_written(const void* address, uint64_t size, uint64_t shadow_class) {
  if (!table_exists()) return;
  UNLOCK_TABLE();
  const uint64_t offset = ready_offset((uint64_t)address, size);
  if (UNLIKELY(offset == 0 || *AT(uint8_t, offset + SHADOW_PAGE_SIZE) == SHADOW_CLASS_FOREIGN))
    return track_unless_given_up(address, size, shadow_class);
  table_copy(offset, (uint64_t)address, size);
  table_fill(offset + SHADOW_PAGE_SIZE, shadow_class, size);
}

OUT_OF_LINE void __bastion_track_written(const void* address, uint64_t size,
                                         uint64_t shadow_class) {
  track_written(address, size, shadow_class);
}

OUT_OF_LINE void __bastion_track_written_byte(const void* address, uint64_t shadow_class) {
  track_written(address, 1, shadow_class);
}

static inline INLINE void clear_line_if_empty(uint64_t address, uint64_t page) {
  const uint64_t line = address & -SHADOW_LINE_SIZE;
  const __seg_gs bytes16* classes = AT(bytes16, shadow_value_offset(page, line) + SHADOW_PAGE_SIZE);
  if (bits_of((bytes16)((classes[0] | classes[1] | classes[2] | classes[3]) == 0)) == UINT16_MAX)
    clear_line(line, tag_of(page));
}

// Among threads only whole lines leave the filter, since the rest of a line may be another's.
SMALL_CALL static void forget_range(uint64_t address, uint64_t end, bool is_own_stack) {
  UNLOCK_TABLE();
  while ((address = next_filtered(address, end)) < end) {
    const uint64_t room = SHADOW_LINE_SIZE - (address % SHADOW_LINE_SIZE);
    const uint64_t size = end - address < room ? end - address : room;
    const uint64_t page = find_page(SHADOW_ENTRIES_ROOT, address);
    if (has_own_entries(page)) {
      table_fill(shadow_value_offset(page, address) + SHADOW_PAGE_SIZE, SHADOW_CLASS_NONE, size);
      *HEADER(forgotten) += size;
      if (size == SHADOW_LINE_SIZE) {
        clear_line(address, tag_of(page));
      } else if (is_own_stack || __libc_single_threaded) {
        clear_line_if_empty(address, page);
      }
    }
    address += size;
  }
}

// The pages that a vast block gave up are not in the filter.
SLOW_PATH static void take_back_pages(uint64_t address, uint64_t end) {
  for (address += -address % SHADOW_PAGE_SIZE; address + SHADOW_PAGE_SIZE <= end;
       address += SHADOW_PAGE_SIZE) {
    if (find_page(SHADOW_ENTRIES_ROOT, address) == SHADOW_FOREIGN_LEAF)
      bastion_set_page(address, SHADOW_ABSENT);
  }
}

OUT_OF_LINE void __bastion_forget(const void* address, uint64_t size) {
  size = usable(address, size);
  if (UNLIKELY(size > BASTION_LARGEST_TRACKED))
    take_back_pages((uint64_t)address, (uint64_t)address + size);
  if (has_older_host()) bastion_tell_older_host((uint64_t)address, size, true);
  if (is_near_entries((uint64_t)address, size))
    forget_range((uint64_t)address, (uint64_t)address + size, false);
}

// Most large blocks have no entry at all. So the filter is tested in steps of 2 KiB.
static inline INLINE bool is_far_from_entries(uint64_t address, uint64_t size) {
  uint64_t offset = filter_offset(address);
#pragma nounroll
  for (; size >= 32 * SHADOW_LINE_SIZE;
       size -= 32 * SHADOW_LINE_SIZE, address += 32 * SHADOW_LINE_SIZE, offset += 32) {
    const __seg_gs loose_u64* lines = AT(loose_u64, offset);
    if ((lines[0] | lines[1] | lines[2] | lines[3]) != 0) return false;
  }
  return !is_near_entries(address, size);
}

OUT_OF_LINE static void forget_and_trim(uint64_t address, uint64_t size) {
  __bastion_forget(REAL(void, address), size);
  if (*HEADER(forgotten) > TRIM_AFTER) __bastion_trim();
}

// Most blocks are small and lie in one page, where one fill costs less than a look at each line.
static inline INLINE void forget_block(uint64_t address, uint64_t size) {
  if (has_older_host()) return forget_and_trim(address, size);
  if (size > 4 * SHADOW_LINE_SIZE || (address ^ (address + size)) >= SHADOW_PAGE_SIZE) {
    if (size > BASTION_LARGEST_TRACKED || !is_far_from_entries(address, size))
      forget_and_trim(address, size);
    return;
  }
  if (*AT(loose_u64, filter_offset(address)) == 0) return;
  const uint64_t page = find_page(SHADOW_ENTRIES_ROOT, address);
  if (!has_own_entries(page)) return;
  {
    UNLOCK_TABLE();
    table_fill(shadow_value_offset(page, address) + SHADOW_PAGE_SIZE, SHADOW_CLASS_NONE, size);
    *HEADER(forgotten) += size;
  }
  if (UNLIKELY(*HEADER(forgotten) > TRIM_AFTER)) __bastion_trim();
}

OUT_OF_LINE void bastion_forget_block(uint64_t address, uint64_t size) {
  forget_block(address, size);
}

OUT_OF_LINE void __bastion_release(void* block) {
  if (table_exists() && block != NULL) forget_block((uint64_t)block, malloc_usable_size(block));
}

// The same few pages of a stack are used again and again, so they do not count towards a trim.
OUT_OF_LINE void __bastion_forget_local(const void* address, uint64_t size) {
  const uint64_t first = (uint64_t)address;
  const uint64_t end = first + usable(address, size);
  if (first == end) return;
  UNLOCK_TABLE();
  const uint64_t forgotten = *HEADER(forgotten);
  forget_range(first, end, true);
  *HEADER(forgotten) = forgotten;
}

// Nothing of the program's is read, so the size may be a guess.
SMALL_CALL static void give_up(uint64_t address, uint64_t end, uint8_t first_class) {
  UNLOCK_TABLE();
  FOR_EACH_GROUP(group, address, end) {
    for (uint32_t left = between(group, first_class, SHADOW_CLASS_FOREIGN - 1); left != 0;
         left &= left - 1) {
      *AT(uint8_t, group.offset + SHADOW_PAGE_SIZE + __builtin_ctz(left)) = SHADOW_CLASS_FOREIGN;
    }
  }
}

OUT_OF_LINE void __bastion_give_up(const void* address, uint64_t size) {
  if (usable(address, size) == 0 || size >> SHADOW_TOP_SHIFT != 0) return;
  if (has_older_host()) bastion_tell_older_host((uint64_t)address, size, true);
  give_up((uint64_t)address, (uint64_t)address + size, SHADOW_FIRST_PRIVATE);
}

OUT_OF_LINE void __bastion_give_up_run(const void* address, uint64_t selector) {
  __bastion_give_up(address, run_size(address, selector));
  if (has_older_host())
    bastion_tell_older_host((uint64_t)address, bastion_older_run_size((uint64_t)address), true);
}

OUT_OF_LINE void __bastion_give_up_stack(int64_t from, uint64_t size) {
  if (!table_exists()) return;
  const uint64_t first = (uint64_t)__builtin_frame_address(0) + from;
  give_up(first, first + size, SHADOW_FIRST_PRIVATE);
}
