// Several threads start shells with posix_spawn at the same time. Each child
// shares its parent's memory and calls execve from a private stack inside libc.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 5 };

static void* spawner(void* arg) {
  for (int round = 0; round < ROUNDS; round++) {
    int code = *(int*)arg * 10 + round, status;
    char script[32];
    snprintf(script, sizeof script, "exit %d", code);
    char* argv[] = {"sh", "-c", script, NULL};
    pid_t child;
    CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, argv, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == code);
    CHECK(posix_spawn(&child, "./absent", NULL, NULL, argv, environ) == ENOENT);
  }
  return NULL;
}

int main(void) {
  pthread_t threads[THREADS];
  int ids[THREADS];
  for (int i = 0; i < THREADS; i++) {
    ids[i] = i + 1;
    CHECK(pthread_create(&threads[i], NULL, spawner, &ids[i]) == 0);
  }
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  puts("ok");
  return 0;
}
