// The values rest in shared memory, where a child has put them in place of its parent's.
#include <sys/mman.h>
#include <sys/wait.h>

#include "rest.h"

static void run(const char* path, mode_t mode) {
  struct job* job =
      mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  strcpy(job->path, "none");
  job->mode = 0;
  const pid_t child = fork();
  if (child == 0) {
    strcpy(job->path, path);
    job->mode = mode;
    _exit(0);
  }
  if (waitpid(child, NULL, 0) != child) abort();
  rest();
  chmod(job->path, job->mode);
  munmap(job, sizeof *job);
}
