// A child process rewrites mmap arguments held in a MAP_SHARED page. The values
// change under the parent without any store or syscall of its own touching them.
#define _GNU_SOURCE
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { ROUNDS = 4 };
struct mailbox {
  sem_t filled, emptied;
  size_t length;
  int prot;
};

static void produce(struct mailbox* box) {
  for (size_t round = 1; round <= ROUNDS; round++) {
    CHECK(sem_wait(&box->emptied) == 0);
    box->length = (round + 1) * 4096;
    box->prot = PROT_READ | PROT_WRITE;
    CHECK(sem_post(&box->filled) == 0);
  }
  _exit(0);
}

int main(void) {
  struct mailbox* box =
      mmap(NULL, sizeof *box, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(box != MAP_FAILED);
  CHECK(sem_init(&box->filled, 1, 0) == 0 && sem_init(&box->emptied, 1, 0) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) produce(box);
  for (size_t round = 1; round <= ROUNDS; round++) {
    box->length = 1;
    box->prot = PROT_NONE;
    CHECK(sem_post(&box->emptied) == 0 && sem_wait(&box->filled) == 0);
    volatile char* area = mmap(NULL, box->length, box->prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED && box->length == (round + 1) * 4096);
    CHECK(++area[box->length - 1] == 1);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  puts("ok");
  return 0;
}
