// Single values and bindings: the paths that are inlined into the program.
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/table.h"

// What a missing entry turns a byte into. Any change would do; this one survives most arithmetic.
enum { POISON = 0xa5 };

static inline INLINE void put_entry(uint64_t offset, uint64_t size, uint64_t twin,
                                    uint64_t shadow_class) {
  UNLOCK_TABLE();
  put(offset, size, twin);
  put(offset + SHADOW_PAGE_SIZE, size, repeat_byte(shadow_class));
}

SMALL_CALL static void write_bytes(uint64_t address, uint64_t size, uint64_t twin,
                                   uint64_t shadow_class) {
  const uint64_t step = is_plain(address, size) ? size : 1;
  for (uint64_t i = 0; i < size; i += step) {
    put_entry(writable_offset(address + i, step, shadow_is_watched(shadow_class)), step,
              twin >> (i * 8), shadow_class);
  }
}

SLOW_PATH static uint64_t read_bytes(uint64_t address, uint64_t size, uint64_t value,
                                     uint64_t shadow_class) {
  const uint64_t first = shadow_value_offset(find_leaf(address), address);
  if (is_plain(address, size) && shadow_class != SHADOW_CLASS_BINDING &&
      get(first + SHADOW_PAGE_SIZE, size) == low_bytes(repeat_byte(SHADOW_CLASS_ANY), size)) {
    return get(first, size);
  }
  uint64_t twin = 0;
  for (uint64_t i = 0; i < size; ++i) {
    const uint64_t offset = shadow_value_offset(find_leaf(address + i), address + i);
    const uint8_t found = get(offset + SHADOW_PAGE_SIZE, 1);
    uint8_t byte = value >> (i * 8);
    if (found != SHADOW_CLASS_FOREIGN)
      byte = class_matches(found, shadow_class) ? get(offset, 1) : byte ^ POISON;
    twin |= (uint64_t)byte << (i * 8);
  }
  return twin;
}

INLINE void ctx_write_mem(const void* address, uint64_t size, uint64_t twin,
                          uint64_t shadow_class) {
  if (!table_exists()) return;
  const uint64_t at = (uint64_t)address;
  const uint64_t page = find_page(at);
  const uint64_t marks = shadow_is_watched(shadow_class) ? SHADOW_WATCHED_MARKS : SHADOW_USED_MARKS;
  if (UNLIKELY((page >> (marks + strip_of(at)) & 1) == 0 || !is_plain(at, size))) {
    write_bytes(at, size, twin, shadow_class);
  } else {
    put_entry(shadow_value_offset(page, at), size, twin, shadow_class);
  }
}

SMALL_CALL void ctx_write_mem_word(const void* address, uint64_t twin, uint64_t shadow_class) {
  ctx_write_mem(address, sizeof(uint64_t), twin, shadow_class);
}

INLINE uint64_t ctx_read_mem(const void* address, uint64_t size, uint64_t value,
                             uint64_t shadow_class) {
  if (!table_exists()) return value;
  const uint64_t at = (uint64_t)address;
  const uint64_t offset = shadow_value_offset(find_leaf(at), at);
  if (UNLIKELY(!is_plain(at, size) || get(offset + SHADOW_PAGE_SIZE, size) !=
                                          low_bytes(repeat_byte(shadow_class), size))) {
    return read_bytes(at, size, value, shadow_class);
  }
  return get(offset, size);
}

// A binding comes just before a system call, next to which a function call costs nothing.
__attribute__((noinline)) static void write_binding(uint64_t address, uint64_t word) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only a key.
  ctx_write_mem((const void*)address, sizeof word, word, SHADOW_CLASS_BINDING);
}

INLINE void ctx_bind_mem(const void* record, uint64_t parameter, uint64_t twin, uint64_t value) {
  const uint64_t slot = (uint64_t)record + (parameter * sizeof(struct shadow_slot));
  write_binding(slot + offsetof(struct shadow_slot, expected), twin);
  write_binding(slot + offsetof(struct shadow_slot, passed), value);
}

#define DEFINE_BINDERS(X)                                                           \
  INLINE void ctx_bind_mem_##X(const void* record, uint64_t twin, uint64_t value) { \
    ctx_bind_mem(record, (X) - 1, twin, value);                                     \
  }                                                                                 \
  INLINE void ctx_bind_const_##X(const void* record, uint64_t value) {              \
    ctx_bind_mem(record, (X) - 1, value, value);                                    \
  }
DEFINE_BINDERS(1)
DEFINE_BINDERS(2)
DEFINE_BINDERS(3)
DEFINE_BINDERS(4)
DEFINE_BINDERS(5)
DEFINE_BINDERS(6)

INLINE void __bastion_stamp(const void* return_slot, const void* record, uint64_t binding) {
  const uint64_t distance = (uint64_t)return_slot - (uint64_t)record;
  ctx_write_mem(return_slot, sizeof(struct shadow_stamp), binding | distance << 32,
                SHADOW_CLASS_BINDING);
  __asm__ volatile("" ::: "memory");  // The monitor reads it, whatever the callee is known to read.
}

INLINE void __bastion_unstamp(const void* return_slot) {
  ctx_write_mem(return_slot, sizeof(struct shadow_stamp), 0, SHADOW_CLASS_NONE);
}

// The slots are the shadow of the thread's control block, which is libc's and so never tracked.
static uint64_t slot_address(uint64_t slot) {
  uint64_t thread = 0;
  __asm__ volatile("mov %%fs:0, %0" : "=r"(thread));
  return thread + (slot * 8);
}

SLOW_PATH static void write_slot(uint64_t slot, uint64_t difference) {
  UNLOCK_TABLE();
  *HEADER(any_posted) = 1;
  write_binding(slot_address(slot), difference);
}

SLOW_PATH static uint64_t clear_slot(uint64_t slot) {
  const uint64_t address = slot_address(slot);
  const uint64_t offset = shadow_value_offset(find_leaf(address), address);
  if (get(offset + SHADOW_PAGE_SIZE, 1) != SHADOW_CLASS_BINDING) return 0;
  const uint64_t difference = get(offset, 8);
  UNLOCK_TABLE();
  put(offset, 8, 0);
  return difference;
}

INLINE void __bastion_post(uint64_t slot, uint64_t difference) {
  if (table_exists() && UNLIKELY((difference | *HEADER(any_posted)) != 0))
    write_slot(slot, difference);
}

INLINE uint64_t __bastion_take(uint64_t slot) {
  return table_exists() && UNLIKELY(*HEADER(any_posted) != 0) ? clear_slot(slot) : 0;
}
