// A library that takes over its caller's blocks, and allocates blocks of the same size.
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

struct job {
  mode_t mode;
  char path[36];
};

void release_with(void* block, void (*destroy)(void*)) { destroy(block); }
void release(void* block) { free(block); }

struct job* new_job(void) {
  struct job* job = malloc(sizeof *job);
  job->mode = 0640;
  strcpy(job->path, "from-the-library");
  return job;
}
