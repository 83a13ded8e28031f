// Children in user and pid namespaces of their own, where the machine allows those.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <spawn.h>

#include "check.h"

static char stack[1 << 17];

static int init(void* unused) {
  char* const words[] = {"true", NULL};
  pid_t child = fork();
  MAP_AND_TOUCH(4096, PROT_READ);
  if (child == 0) pause();
  CHECK(kill(child, SIGKILL) == 0 && exit_code_of(child) == -1);
  CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, words, environ) == 0);
  CHECK(exit_code_of(child) == 0);
  // This one dies with its namespace.
  if (getpid() == 1 && fork() == 0) {
    for (;;) MAP_AND_TOUCH(4096, PROT_READ);
  }
  return unused == NULL ? 3 : 0;
}

int main(void) {
  pid_t child = clone(init, stack + sizeof stack, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, NULL);
  if (child < 0) child = clone(init, stack + sizeof stack, SIGCHLD, NULL);
  CHECK(exit_code_of(child) == 3);
  puts("ok");
}
