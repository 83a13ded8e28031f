// A store through a pointer updates entries only if that pointer may lead to tracked memory.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

static int user, count;
static int *to_user = &user, *to_count = &count;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: store i32 11, ptr
// CHECK-NOT: call
// CHECK: store i32 22, ptr [[USER:%[^,]*]],
// CHECK: call {{.*}} @{{ctx_write_mem|__bastion_wrote}}({{.*}} [[USER]],
// CHECK: @ctx_read_mem({{.*}} @user,
int main(void) {
  *to_count = 11;
  *to_user = 22;
  return setuid(user);
}
