// A secondary thread re-executes the program while other threads are blocked.
// They all vanish, and the calling thread takes over the leader's thread id.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static void* idle(void* arg) {
  pause();
  return arg;
}

static void* replace_image(void* name) {
  char pid[16];
  CHECK(gettid() != getpid());
  snprintf(pid, sizeof pid, "%d", getpid());
  char* argv[] = {name, pid, NULL};
  CHECK(execv("/proc/self/exe", argv) != -1);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc == 1) {
    pthread_t idler, replacer;
    CHECK(pthread_create(&idler, NULL, idle, NULL) == 0);
    CHECK(pthread_create(&replacer, NULL, replace_image, argv[0]) == 0);
    pthread_join(replacer, NULL);
    return 1;
  }
  CHECK(getpid() == atoi(argv[1]) && gettid() == getpid());
  volatile char* page =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED && ++page[4095] == 1);
  puts("ok");
  return 0;
}
