// Stamps and binding records, which tell the monitor what a frame meant to pass.
#include "runtime-lib/table.h"

// The word is aligned, and so lies in one page.
static inline INLINE void write_word(uint64_t address, uint64_t word, uint8_t shadow_class) {
  const uint64_t offset = shadow_value_offset(writable_page(SHADOW_TOP_OFFSET, address), address);
  UNLOCK_TABLE();
  *AT(uint64_t, offset) = word;
  *AT(uint64_t, offset + SHADOW_PAGE_SIZE) = repeat_byte(shadow_class);
}

// A binding comes just before a system call, next to which a function call costs nothing.
OUT_OF_LINE void ctx_bind_mem(const void* record, uint64_t parameter, uint64_t expected,
                              uint64_t value) {
  if (!table_exists()) return;
  const uint64_t slot = (uint64_t)record + (parameter * sizeof(struct shadow_slot));
  write_word(slot + offsetof(struct shadow_slot, expected), expected, SHADOW_CLASS_BINDING);
  write_word(slot + offsetof(struct shadow_slot, passed), value, SHADOW_CLASS_BINDING);
}

#define DEFINE_BINDERS(X)                                                        \
  void ctx_bind_mem_##X(const void* record, uint64_t expected, uint64_t value) { \
    ctx_bind_mem(record, (X) - 1, expected, value);                              \
  }                                                                              \
  void ctx_bind_const_##X(const void* record, uint64_t value) {                  \
    ctx_bind_mem(record, (X) - 1, value, value);                                 \
  }
DEFINE_BINDERS(1)
DEFINE_BINDERS(2)
DEFINE_BINDERS(3)
DEFINE_BINDERS(4)
DEFINE_BINDERS(5)
DEFINE_BINDERS(6)

OUT_OF_LINE void __bastion_stamp(const void* return_slot, const void* record, uint64_t binding) {
  if (!table_exists()) return;
  const uint64_t distance = (uint64_t)return_slot - (uint64_t)record;
  if (UNLIKELY(*HEADER(damage_count) != 0)) binding |= SHADOW_STAMP_DAMAGED;
  write_word((uint64_t)return_slot, binding | distance << 32, SHADOW_CLASS_BINDING);
}

OUT_OF_LINE void __bastion_unstamp(const void* return_slot) {
  if (table_exists()) write_word((uint64_t)return_slot, 0, SHADOW_CLASS_NONE);
}
