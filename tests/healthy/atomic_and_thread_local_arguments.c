// Threads race, legally, on the values that become arguments, so a value and its copy cannot be
// updated in one step. Thread-local ones start from an image that the loader copies, on reused
// stacks.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "check.h"

static _Atomic size_t shared_length = 4096;
static _Atomic(const char*) shared_name = "absent-0";
static volatile int shared_protection = PROT_READ;
static _Thread_local size_t own_length = 4096;
static _Thread_local char own_name[32] = "absent-initial";

static void* racer(void* unused) {
  CHECK(chmod(own_name, 0600) == -1);
  for (int round = 0; round < 150; round++) {
    for (int spin = 0; spin < 200; spin++) {
      size_t seen = atomic_load(&shared_length);
      atomic_compare_exchange_weak(&shared_length, &seen, seen % 65536 + 4096);
      shared_protection = spin % 2 ? PROT_READ : PROT_READ | PROT_WRITE;
    }
    MAP_AND_TOUCH(atomic_fetch_add(&shared_length, 4096), shared_protection);
    CHECK(chmod(atomic_exchange(&shared_name, round % 2 ? "absent-1" : "absent-22"), 0600) == -1);
    MAP_AND_TOUCH(own_length, PROT_READ);
    own_length += 4096;
  }
  snprintf(own_name, sizeof own_name, "own-%d", gettid());
  CREATE_AND_CHMOD(own_name, 0640);
  return unused;
}

int main(void) {
  for (int generation = 0; generation < 2; generation++) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, racer, NULL) == 0);
    for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  }
  puts("ok");
  return 0;
}
