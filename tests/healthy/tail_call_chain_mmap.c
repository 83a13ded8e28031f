// Reaches mmap through a chain of direct and indirect tail calls. Once they are
// jumps, the return address on the stack follows a call to a different function.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static volatile int hops = 7;
static void* odd_step(size_t length, int left);

__attribute__((noinline)) static void* map(size_t length, int prot) {
  return mmap(NULL, length, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
static void* (*volatile mapper)(size_t, int) = map;

__attribute__((noinline)) static void* even_step(size_t length, int left) {
  if (left == 0) return mapper(length, PROT_READ | PROT_WRITE);
  return odd_step(length + 4096, left - 1);
}

__attribute__((noinline)) static void* odd_step(size_t length, int left) {
  if (left == 0) return map(length, PROT_READ | PROT_WRITE);
  return even_step(length + 4096, left - 1);
}

int main(void) {
  for (int extra = 0; extra < 2; extra++) {
    size_t length = 4096 * (size_t)(1 + hops + extra);
    char* area = even_step(4096, hops + extra);
    CHECK(area != MAP_FAILED && ++*(volatile char*)&area[length - 1] == 1);
    CHECK(munmap(area, length) == 0);
  }
  puts("ok");
  return 0;
}
