// Leaves nested calls with longjmp and then calls mmap. The abandoned frames
// never return, and new frames put other arguments in the same stack slots.
#define _GNU_SOURCE
#include <setjmp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static jmp_buf recover;
static volatile int attempts;

__attribute__((noinline)) static void use_mapping(volatile size_t* length) {
  char* area = mmap(NULL, *length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(area != MAP_FAILED && ++*(volatile char*)&area[*length - 1] == 1);
  CHECK(munmap(area, *length) == 0);
}

__attribute__((noinline)) static void descend(int depth) {
  volatile size_t length = 4096 * (size_t)(depth + attempts);
  use_mapping(&length);
  if (depth > 0)
    descend(depth - 1);
  else if (attempts < 4)
    longjmp(recover, 1);
  use_mapping(&length);
}

int main(void) {
  volatile size_t length = 4096;
  if (setjmp(recover) != 0) use_mapping(&length);
  length = length * 2;
  attempts++;
  descend(attempts + 2);
  CHECK(attempts == 4 && length == 16 * 4096);
  puts("ok");
  return 0;
}
