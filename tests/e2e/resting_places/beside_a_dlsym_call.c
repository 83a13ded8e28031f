// The program passes pointers to functions that it has looked up, but none that leads to the
// values. One function is a plugin's, and one is libc's.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

#include "rest.h"

static void run(const char* path, mode_t mode) {
  static struct job* job;
  job = calloc(1, sizeof *job);
  strcpy(job->path, path);
  job->mode = mode;

  long* calls = calloc(1, sizeof *calls);
  void (*count_call)(long*) = dlsym(dlopen("./plugin.so", RTLD_NOW), "count_call");
  count_call(calls);
  struct timespec now;
  int (*get_time)(clockid_t, struct timespec*) = dlsym(RTLD_DEFAULT, "clock_gettime");
  if (get_time(CLOCK_MONOTONIC, &now) != 0 || *calls != 1) abort();
  free(calls);

  rest();
  chmod(job->path, job->mode);
  free(job);
}
