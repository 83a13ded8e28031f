// What the table needs of the kernel.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PLACEMENT_ATTEMPTS = 64 };

// Maps a part of the table, with its key. False if the addresses are taken.
bool bastion_map_at(uint64_t address, uint64_t size, bool is_shared);
void bastion_unmap(uint64_t address, uint64_t size);
// The memory stays mapped, and reads as zeros.
void bastion_discard(uint64_t address, uint64_t size);
__attribute__((noreturn, noinline)) void bastion_fail(void);
