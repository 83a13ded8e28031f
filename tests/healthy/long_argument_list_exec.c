// Executes itself with 20,000 arguments and a 100 KB variable, as xargs would, and passes the
// vector that the kernel built on to a second exec.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { kCount = 20000, kVariableSize = 100000 };

int main(int argc, char** argv, char** envp) {
  if (argc == kCount) execve("/proc/self/exe", argv + 1, envp);
  if (argc == kCount - 1) {
    CHECK(strcmp(argv[argc - 1], "argument-19999") == 0);
    puts("ok");
    return 0;
  }
  CHECK(argc == 1);
  char** words = calloc(kCount + 1, sizeof *words);
  char* variable = calloc(1, kVariableSize + 1);
  CHECK(words != NULL && variable != NULL);
  for (int i = 0; i < kCount; i++) CHECK(asprintf(&words[i], "argument-%d", i) > 0);
  CHECK(setenv("LARGE", memset(variable, 'v', kVariableSize), 1) == 0);
  return execv(argv[0], words);
}
