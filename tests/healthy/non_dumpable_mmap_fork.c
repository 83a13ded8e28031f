// Clears its dumpable flag, as programs holding secrets do, then maps and forks.
// An unprivileged tracer can no longer open its memory, or that of its child.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static volatile int* map_counter(int sharing) {
  volatile int* counter = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  CHECK(counter != MAP_FAILED);
  return counter;
}

int main(void) {
  CHECK(prctl(PR_SET_DUMPABLE, 0L) == 0);
  volatile int* shared = map_counter(MAP_SHARED);
  pid_t child = fork();
  CHECK(child >= 0);
  CHECK(prctl(PR_GET_DUMPABLE) == 0);
  if (child == 0) {
    volatile int* own = map_counter(MAP_PRIVATE);
    *own = 41;
    *shared = *own + 1;
    _exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && *shared == 42);
  CHECK(*map_counter(MAP_PRIVATE) == 0);
  puts("ok");
  return 0;
}
