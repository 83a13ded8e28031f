// Two coroutines on heap stacks take turns calling mmap. Their call chains end
// in a libc trampoline, and each yields between computing and using a length.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { STACK_SIZE = 1 << 17, ROUNDS = 3 };
static ucontext_t scheduler, coroutines[2];
static size_t mapped[2];

static void coroutine(int id) {
  for (int round = 1; round <= ROUNDS; round++) {
    volatile size_t length = 4096 * (size_t)(round + 10 * id);
    CHECK(swapcontext(&coroutines[id], &scheduler) == 0);
    char* area = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && ++*(volatile char*)&area[length - 1] == 1);
    CHECK(munmap(area, length) == 0);
    mapped[id] += length;
  }
}

static void create(int id, void* stack) {
  CHECK(getcontext(&coroutines[id]) == 0);
  coroutines[id].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
  coroutines[id].uc_link = &scheduler;
  makecontext(&coroutines[id], (void (*)(void))coroutine, 1, id);
}

int main(void) {
  char* stacks = malloc(2 * STACK_SIZE);
  CHECK(stacks != NULL);
  create(0, stacks);
  create(1, stacks + STACK_SIZE);
  for (volatile int turn = 0; turn < 2 * (ROUNDS + 1); turn++)
    CHECK(swapcontext(&scheduler, &coroutines[turn % 2]) == 0);
  CHECK(mapped[0] == 6 * 4096 && mapped[1] == 36 * 4096);
  free(stacks);
  puts("ok");
  return 0;
}
