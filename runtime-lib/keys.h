// The protection key that makes a plain write to the table fault, in a program that asks for one.
//
// A thread's rights are not to be relied on: the kernel takes even reading away from a signal
// handler, and a jump out of the handler leaves it so. Each use of the table sees to its own.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime-lib/module.h"

// 0 if the table has none.
static inline INLINE uint32_t table_key(void) {
  return bastion_in_library || bastion_locks_table ? bastion_module.key : 0;
}

static inline INLINE uint32_t get_rights(void) {
  uint32_t rights = 0;
  __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  return rights;
}

static inline INLINE void set_rights(uint32_t rights) {
  __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

SMALL_CALL void bastion_allow_reading(void);
// Returns whether writing was forbidden before.
SMALL_CALL bool bastion_allow_writing(void);
SMALL_CALL void bastion_forbid_writing(void);

static inline INLINE void lock_again(const bool* was_locked) {
  if (UNLIKELY(*was_locked)) bastion_forbid_writing();
}

// Lets this thread write the table until the end of the block.
#define UNLOCK_TABLE()                                         \
  __attribute__((cleanup(lock_again))) const bool was_locked = \
      UNLIKELY(table_key() != 0) && bastion_allow_writing()
