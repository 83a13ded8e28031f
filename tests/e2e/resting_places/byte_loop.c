// The values rest in a copy that the program's own loop made.
#include "rest.h"

NOINLINE static void copy_bytes(void* to, const void* from, size_t size) {
  unsigned char* out = to;
  const unsigned char* in = from;
  while (size--) *out++ = *in++;
}

static void run(const char* path, mode_t mode) {
  struct job job = {.mode = mode}, copy;
  strcpy(job.path, path);
  copy_bytes(&copy, &job, sizeof job);
  rest();
  chmod(copy.path, copy.mode);
}
