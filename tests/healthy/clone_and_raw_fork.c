// Makes children in the less common ways: on a heap stack, sharing memory or not, and by number.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "check.h"

enum { kStackSize = 1 << 17 };

static int child_main(void* shared) {
  size_t* length = shared;
  MAP_AND_TOUCH(*length, PROT_READ);
  *length *= 2;
  return 5;
}

int main(void) {
  char* stack = malloc(kStackSize);
  size_t length = 4096;
  CHECK(stack != NULL);
  const int flags[] = {SIGCHLD, CLONE_VM | CLONE_VFORK | SIGCHLD, CLONE_VM | CLONE_FILES, 0};
  for (int i = 0; i < 4; i++) {
    CHECK(exit_code_of(clone(child_main, stack + kStackSize, flags[i], &length)) == 5);
    MAP_AND_TOUCH(length, PROT_READ);
  }
  CHECK(length == 16384);

  for (int way = 0; way < 3; way++) {
    const long child = way == 0   ? syscall(SYS_fork)
                       : way == 1 ? syscall(SYS_clone, SIGCHLD, NULL)
                                  : _Fork();
    if (child == 0) _exit(child_main(&length));
    CHECK(exit_code_of((pid_t)child) == 5);
  }
  free(stack);
  puts("ok");
  return 0;
}
