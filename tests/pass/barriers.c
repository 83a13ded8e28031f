// A write that may hit escaped memory tests the filter inline. A write to other memory is exempt.
// RUN: %frontend %s | %describe | FileCheck %s
#include <pthread.h>
#include <unistd.h>

static int user, count;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: store i32 11, ptr @count
// CHECK-NEXT: store i32 22, ptr [[FOUND:%[^,]*]],
// CHECK: load i8, ptr addrspace(256)
// CHECK: br i1
// CHECK: @__bastion_stored({{.*}} [[FOUND]], i64 4)
// CHECK: @setuid(
int main(void) {
  pthread_setspecific(0, &user);
  int* found = pthread_getspecific(0);
  count = 11;
  *found = 22;
  return setuid(user);
}
