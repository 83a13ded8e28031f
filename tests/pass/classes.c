// Each tracked variable has a class of its own, and all writes to one variable agree on it.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

static unsigned real, effective;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: @ctx_write_mem({{.*}} @real, {{.*}}, i64 [[REAL:[0-9]+]])
// CHECK-NOT: @ctx_write_mem({{.*}} @effective, {{.*}}, i64 [[REAL]])
// CHECK: @ctx_write_mem({{.*}} @effective,
// CHECK-NOT: i64 [[REAL]])
// CHECK: @ctx_write_mem({{.*}} @real, {{.*}}, i64 [[REAL]])
int main(int argc, char** argv) {
  real = argc;
  effective = argc + 1;
  if (argc > 2) real = 0;
  return setreuid(real, effective);
}
