// The library. Its chmod changes both arguments before it calls libc's.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "check.h"

size_t library_length = 4096;

__attribute__((constructor)) static void start(void) {
  MAP_AND_TOUCH(library_length *= 2, PROT_READ);
}

int library_apply(int (*protect)(void*, size_t, int)) {
  MAP_AND_TOUCH(library_length++, PROT_READ);
  return protect(NULL, 0, PROT_READ);
}

int chmod(const char* path, mode_t mode) {
  char real_path[64];
  snprintf(real_path, sizeof real_path, "%s.real", path);
  int (*next)(const char*, mode_t) = dlsym(RTLD_NEXT, "chmod");
  return next(real_path, mode & ~022U);
}
