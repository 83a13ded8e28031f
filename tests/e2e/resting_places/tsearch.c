// The values rest in a record of libc's tree. They were stored through the pointer that it gave.
#include <search.h>

#include "rest.h"

static int by_id(const void* a, const void* b) {
  return ((const struct job*)a)->id - ((const struct job*)b)->id;
}

static void run(const char* path, mode_t mode) {
  struct job* job = calloc(1, sizeof *job);
  void* root = NULL;
  struct job* found = *(struct job**)tsearch(job, &root, by_id);
  strcpy(found->path, path);
  found->mode = mode;
  rest();
  chmod(job->path, job->mode);
  tdelete(job, &root, by_id);
  free(job);
}
