// Builds a path with snprintf and strcat, and an argv with realloc and strdup.
// Libc writes and moves the bytes that execv receives, not the program's stores.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char* volatile directory = "bin";
static const char* volatile shell = "sh";
static char** args;
static size_t count;

static void append(const char* word) {
  CHECK((args = realloc(args, (count + 2) * sizeof *args)) != NULL);
  CHECK((args[count++] = strdup(word)) != NULL);
  args[count] = NULL;
}

int main(void) {
  char path[64], word[32];
  snprintf(path, sizeof path, "/%s/", directory);
  strcat(path, shell);
  append(shell);
  append("-c");
  append("test \"$1 ${40}\" = 'word1 word40' && exit $#");
  for (int i = 0; i <= 40; i++) {
    snprintf(word, sizeof word, "word%d", i);
    append(word);
  }
  pid_t child = fork();
  if (child == 0) {
    execv(path, args);
    _exit(127);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 40);
  while (count > 0) free(args[--count]);
  free(args);
  puts("ok");
  return 0;
}
