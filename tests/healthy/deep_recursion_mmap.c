// Recurses 5,000 calls deep and calls mmap at the bottom. The call chain is
// longer than a fixed-size frame buffer or a small stack snapshot can hold.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static volatile int target_depth = 5000;

__attribute__((noinline)) static long descend(int depth, size_t length) {
  volatile int mine = depth;
  if (depth == 0) {
    char* area = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && length == 5001 * 16);
    CHECK(++*(volatile char*)&area[length - 1] == 1);
    CHECK(munmap(area, length) == 0);
    return 0;
  }
  long below = descend(depth - 1, length + 16);
  return below + mine;
}

int main(void) {
  for (int round = 0; round < 3; round++) CHECK(descend(target_depth, 16) == 5000L * 5001 / 2);
  puts("ok");
  return 0;
}
