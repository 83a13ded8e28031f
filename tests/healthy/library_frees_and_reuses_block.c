// A block that held a path and a mode is freed by a library, so no call of free shows in the
// program. A library then gets the same memory from malloc, and fills it with other arguments.
// Flags: -L. -llibrary_frees_and_reuses_block -Wl,-rpath,$ORIGIN
#define _GNU_SOURCE
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

struct job {
  mode_t mode;
  char path[36];
};

void release_with(void* block, void (*destroy)(void*));
void release(void* block);
struct job* new_job(void);

static volatile uintptr_t last_block;

// One call of chmod takes both the program's blocks and the libraries'.
__attribute__((noinline)) static void apply(const char* path, mode_t mode) {
  CREATE_AND_CHMOD(path, mode);
}

static struct job* used_job(void) {
  struct job* job = malloc(sizeof *job);
  job->mode = 0600;
  strcpy(job->path, "from-the-program");
  apply(job->path, job->mode);
  last_block = (uintptr_t)job;
  return job;
}

static void reuse_in_library(void) {
  struct job* job = new_job();
  CHECK((uintptr_t)job == last_block);
  apply(job->path, job->mode);
  CREATE_AND_CHMOD(job->path, job->mode);
  release(job);
}

// The name is long enough to get a block of a job's size.
static void reuse_in_libc(void) {
  char* name;
  CHECK(asprintf(&name, "a-name-as-long-as-the-whole-job-%d", 1) > 0);
  apply(name, 0604);
  release(name);
}

static int by_address(const void* a, const void* b) { return a != b; }
static void destroy_job(void* job) { free(job); }

static pthread_key_t key;

static void* leave_job_to_destructor(void* unused) {
  CHECK(pthread_setspecific(key, used_job()) == 0);
  return unused;
}

static void* use_library_job(void* unused) {
  struct job* job = new_job();
  apply(job->path, job->mode);
  release(job);
  return unused;
}

static void run_in_thread(void* (*work)(void*)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void) {
  release_with(used_job(), free);
  reuse_in_library();
  release_with(used_job(), destroy_job);
  reuse_in_library();
  release(used_job());
  reuse_in_library();

  void* root = NULL;
  CHECK(tsearch(used_job(), &root, by_address) != NULL);
  tdestroy(root, free);
  reuse_in_library();

  release_with(used_job(), free);
  reuse_in_libc();

  // The second thread inherits the first one's arena.
  CHECK(pthread_key_create(&key, free) == 0);
  run_in_thread(leave_job_to_destructor);
  run_in_thread(use_library_job);
  puts("ok");
  return 0;
}
