// Starts commands with vfork and execve, one of which does not exist. The child
// runs on the suspended parent's stack, and the parent then reuses that stack.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

__attribute__((noinline)) static int run(const char* path, char* script) {
  char* argv[] = {"sh", "-c", script, NULL};
  pid_t child = vfork();
  if (child == 0) {
    execve(path, argv, environ);
    _exit(127);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

int main(void) {
  for (int code = 1; code <= 5; code++) {
    char* script = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(script != MAP_FAILED);
    snprintf(script, 4096, "exit %d", code);
    CHECK(run("./absent", script) == 127);
    CHECK(run("/bin/sh", script) == code);
    CHECK(munmap(script, 4096) == 0);
  }
  puts("ok");
  return 0;
}
