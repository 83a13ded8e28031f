// The program has loaded a plugin that gcc built, and that has no way to reach the values.
// Flags: -Wl,-E
#include <dlfcn.h>

#include "rest.h"

static void run(const char* path, mode_t mode) {
  static struct job* job;
  job = calloc(1, sizeof *job);
  strcpy(job->path, path);
  job->mode = mode;
  int (*version)(void) = dlsym(dlopen("./plugin.so", RTLD_NOW), "version");
  if (version() != 1) abort();
  rest();
  chmod(job->path, job->mode);
  free(job);
}
