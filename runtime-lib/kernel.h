// The runtime's system calls. They go straight to the kernel: libc may not be ready, may be
// interposed, and would set errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PLACEMENT_ATTEMPTS = 64 };

// Maps a part of the table, with its key. False if the addresses are taken.
bool bastion_map_at(uint64_t address, uint64_t size);
__attribute__((noreturn, noinline)) void bastion_fail(void);
