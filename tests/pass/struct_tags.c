// Structs of one layout stay apart through the link, and so do their fields.
// RUN: %frontend %s -o %t.ll && llvm-link %t.ll | %instrument | FileCheck %s
#include <unistd.h>

static struct point { int x, y; } point;
static struct account { int group, user; } account;

// CHECK-DAG: %struct.point = type { i32, i32, [0 x
// CHECK-DAG: %struct.account = type { i32, i32, [0 x
// CHECK-LABEL: define {{.*}} @main(
// CHECK: store i32 11,
// CHECK-NOT: call
// CHECK: store i32 22,
// CHECK: @ctx_write_mem({{.*}}@account
int main(void) {
  point.y = 11;
  account.user = 22;
  return setuid(account.user);
}
