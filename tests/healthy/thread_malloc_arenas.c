// Threads allocate at once, so libc maps stacks and grows per-thread arenas.
// The clone, mmap and mprotect calls come from libc, on stacks without main.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 6, BLOCKS = 64, SMALL = 20000, LARGE = 1 << 20 };
static pthread_barrier_t all_started;

static void* worker(void* arg) {
  char tag = *(char*)arg;
  char* volatile blocks[BLOCKS];
  pthread_barrier_wait(&all_started);
  for (int i = 0; i < BLOCKS; i++) {
    CHECK((blocks[i] = malloc(SMALL)) != NULL);
    memset(blocks[i], tag + i, SMALL);
  }
  for (size_t size = LARGE; size <= 4 * LARGE; size *= 2)
    CHECK((blocks[0] = realloc(blocks[0], size)) != NULL);
  pthread_barrier_wait(&all_started);
  for (int i = 0; i < BLOCKS; i++) {
    CHECK(blocks[i][0] == tag + i && blocks[i][SMALL - 1] == tag + i);
    free(blocks[i]);
  }
  return arg;
}

int main(void) {
  pthread_t threads[THREADS];
  char tags[THREADS];
  CHECK(pthread_barrier_init(&all_started, NULL, THREADS) == 0);
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < THREADS; i++) {
      tags[i] = (char)(round * THREADS + i);
      CHECK(pthread_create(&threads[i], NULL, worker, &tags[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
      void* result;
      CHECK(pthread_join(threads[i], &result) == 0 && result == &tags[i]);
    }
  }
  puts("ok");
  return 0;
}
