// Each call of the program's own allocator is an allocation site of its own.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <stdlib.h>
#include <unistd.h>

static void* allocate(size_t size) {
  void* block = calloc(1, size);
  if (!block) abort();
  return block;
}

// CHECK-LABEL: define {{.*}} @main(
// CHECK: [[OTHER:%.*]] = call ptr @allocate(
// CHECK-NOT: call {{.*}} @__bastion_track
// CHECK: [[USER:%.*]] = call ptr @allocate(
// CHECK: @__bastion_track({{.*}} [[USER]],
// CHECK-NOT: ({{.*}} [[OTHER]],
// CHECK: @ctx_read_mem({{.*}} [[USER]],
int main(int argc, char** argv) {
  int* other = allocate(sizeof *other);
  int* user = allocate(sizeof *user);
  *other = *user = argc;
  return setuid(*user);
}
