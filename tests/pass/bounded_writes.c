// A write that names an array counts only within that array's size.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

static char path[37];

// CHECK-LABEL: define {{.*}} @main(
// CHECK: store i8 120,
// CHECK: [[INSIDE:%.*]] = icmp {{.*}}, 37
// CHECK: [[AT:%.*]] = select i1 [[INSIDE]],
// CHECK: @__bastion_wrote({{.*}} [[AT]],
// CHECK: @execv(
int main(int argc, char** argv) {
  path[argc] = 'x';
  return execv(path, argv);
}
