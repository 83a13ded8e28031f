// What a copy of the runtime knows of the module that it is linked into.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

#define INLINE __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))
#define SMALL_CALL __attribute__((noinline, preserve_most))
#define SLOW_PATH __attribute__((noinline, cold, preserve_most))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// The pass makes these constants.
extern const bool bastion_in_library;
extern const bool bastion_locks_table;  // The program was linked with -fbastion-lock-table.

// A page that is filled in at the start, and is read-only from then on.
struct __attribute__((aligned(SHADOW_PAGE_SIZE))) module_page {
  // For a library, whose host may have no table. The pass's inline tests read this first byte.
  uint8_t table_use;
  bool has_older_host;  // Its host is of policy version 1, and wants to see every write.
  uint8_t key;
};
extern volatile struct module_page bastion_module;
