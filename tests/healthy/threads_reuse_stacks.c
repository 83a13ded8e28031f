// A thread starts on the stack of one that has just ended, before a tracer has heard of that end.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>

#include "check.h"

// The kernel wakes the joiner first, and only then frees this thread's own file.
static void* end_slowly(void* unused) {
  CHECK(unshare(CLONE_FILES) == 0);
  CHECK(posix_fallocate(memfd_create("ballast", 0), 0, 64 << 20) == 0);
  return unused;
}

static void* keep_calling(void* unused) {
  for (int i = 0; i < 100; ++i) CHECK(usleep(500) == 0 && getppid() >= 0);
  return unused;
}

static void run(void* (*function)(void*)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void) {
  run(end_slowly);
  run(keep_calling);
  puts("ok");
}
