// Makes sensitive calls in a constructor, an atexit handler and a destructor.
// They run before and after main, called by the loader and libc's exit path.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static char* page;
static volatile int stage;

__attribute__((constructor(101))) static void set_up(void) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED && stage++ == 0);
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(fd >= 0 && close(fd) == 0);
}

static void at_exit(void) {
  CHECK(stage++ == 2 && mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0);
  page[0] = 42;
}

__attribute__((destructor)) static void tear_down(void) {
  CHECK(stage++ == 3);
  pid_t child = fork();
  if (child == 0) _exit(page[0]);
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 42);
  CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
}

int main(void) {
  CHECK(stage++ == 1 && atexit(at_exit) == 0);
  return 0;
}
