// The values rest in a vector that knows only the width of its items.
#include "rest.h"

NOINLINE static void* append(void* items, size_t count, const void* item, size_t width) {
  char* grown = realloc(items, (count + 1) * width);
  memcpy(grown + count * width, item, width);
  return grown;
}

static void run(const char* path, mode_t mode) {
  struct job job = {.mode = mode};
  strcpy(job.path, path);
  struct job* jobs = append(NULL, 0, &job, sizeof job);
  rest();
  chmod(jobs[0].path, jobs[0].mode);
  free(jobs);
}
