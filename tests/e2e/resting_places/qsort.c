// The values rest in a record that qsort has moved.
#include "rest.h"

static struct job jobs[2];

static int by_id(const void* a, const void* b) {
  return ((const struct job*)a)->id - ((const struct job*)b)->id;
}

static void run(const char* path, mode_t mode) {
  jobs[0] = (struct job){.id = 2, .mode = mode};
  jobs[1] = (struct job){.id = 1};
  strcpy(jobs[0].path, path);
  qsort(jobs, 2, sizeof *jobs, by_id);
  rest();
  chmod(jobs[1].path, jobs[1].mode);
}
