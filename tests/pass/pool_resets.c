// A pool erases the blocks that it hands out only if the program can rewind it.
// RUN: %frontend %s | %instrument | FileCheck %s --check-prefix=NEVER
// RUN: %frontend -DREWINDS %s | %instrument | FileCheck %s
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct pool { char *next, *start; };
static void* cut(struct pool* pool, size_t size) {
  char* block = pool->next;
  pool->next = block + size;
  return block;
}
static void reset(struct pool* pool) { pool->next = pool->start; }

// NEVER-NOT: pool_was_reset
// CHECK-LABEL: define {{.*}} @cut(
// CHECK: load i8, ptr @bastion.pool_was_reset
// CHECK: @__bastion_forget(
// CHECK-LABEL: define {{.*}} @reset(
// CHECK: store i8 1, ptr @bastion.pool_was_reset
int main(int argc, char** argv) {
  struct pool* pool = malloc(sizeof *pool);
  pool->next = pool->start = malloc(4096);
  int* user = cut(pool, sizeof *user);
  *user = argc;
  pthread_setspecific(0, user);
  setuid(*user);
#ifdef REWINDS
  reset(pool);
#endif
}
