// SafeStack moves the locals whose address is taken to a second stack, after the optimiser has run.
// Flags: -fsanitize=safe-stack
#include <pthread.h>
#include <setjmp.h>
#include <string.h>

#include "check.h"

#define NOINLINE __attribute__((noinline))

struct job {
  char path[32];
  mode_t mode;
};

NOINLINE static void fill(struct job* job, int id) {
  snprintf(job->path, sizeof job->path, "job-%d", id);
  job->mode = 0600 + id;
}

NOINLINE static void by_value(struct job job) {
  job.path[0] = 'J';
  CREATE_AND_CHMOD(job.path, job.mode);
}

NOINLINE static void nested(int depth) {
  struct job job;
  fill(&job, depth);
  char sized[strlen(job.path) + 1];
  strcpy(sized, job.path);
  if (depth) nested(depth - 1);
  CREATE_AND_CHMOD(sized, job.mode);
  by_value(job);
}

static jmp_buf handler;

NOINLINE static void give_up(void) {
  struct job job;
  fill(&job, 7);
  CREATE_AND_CHMOD(job.path, job.mode);
  longjmp(handler, 1);
}

static void* in_thread(void* argument) {
  const struct job* job = argument;
  CREATE_AND_CHMOD(job->path, job->mode);
  nested(1);
  return NULL;
}

int main(void) {
  struct job job;
  fill(&job, 4);
  if (!setjmp(handler)) give_up();
  nested(2);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, in_thread, &job) == 0 && pthread_join(thread, NULL) == 0);
  CREATE_AND_CHMOD(job.path, job.mode);
  puts("ok");
  return 0;
}
