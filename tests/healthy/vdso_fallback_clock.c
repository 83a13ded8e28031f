// Reads CPU-time clocks, which the vDSO cannot answer by itself. It falls back
// to real syscalls, issued from code that is in neither the program nor libc.
#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static long long now(clockid_t id) {
  struct timespec value;
  CHECK(clock_gettime(id, &value) == 0);
  return value.tv_sec * 1000000000LL + value.tv_nsec;
}

int main(void) {
  const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
  for (int i = 0; i < 3; i++) {
    struct timespec resolution;
    CHECK(clock_getres(clocks[i], &resolution) == 0 && resolution.tv_nsec > 0);
    long long start = now(clocks[i]), last = start;
    while (last - start < 2000000) {
      long long current = now(clocks[i]);
      CHECK(current >= last);
      last = current;
    }
  }
  CHECK(clock() >= 4 * CLOCKS_PER_SEC / 1000);
  puts("ok");
  return 0;
}
