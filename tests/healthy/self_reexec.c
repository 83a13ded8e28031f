// Re-executes itself four times with a nearly empty environment. Every image
// has the same pid but a new address layout and freshly initialised globals.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { GENERATIONS = 4 };
static volatile size_t length = 4096;

int main(int argc, char** argv) {
  int generation = argc > 1 ? atoi(argv[1]) : 0;
  char pid[32], next[16];
  snprintf(pid, sizeof pid, "FIRST_PID=%d", getpid());
  if (generation > 0) {
    const char* first = getenv("FIRST_PID");
    CHECK(first != NULL && strcmp(first, strchr(pid, '=') + 1) == 0);
  }
  CHECK(length == 4096);
  length = length * (size_t)(generation + 2);
  volatile char* area =
      mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(area != MAP_FAILED && ++area[length - 1] == 1);

  if (generation < GENERATIONS) {
    snprintf(next, sizeof next, "%d", generation + 1);
    char *args[] = {argv[0], next, NULL}, *env[] = {pid, NULL};
    CHECK(execve("/proc/self/exe", args, env) != -1);
  }
  puts("ok");
  return 0;
}
