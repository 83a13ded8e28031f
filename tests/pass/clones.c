// Only the call of a helper that writes tracked memory gets a changed copy. The others share one.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

static int user, width, height;
static void set(int* place, int value) { *place = value; }

// CHECK-LABEL: define {{.*}} @main(
// CHECK: call void @[[PLAIN:set[.0-9]*]](ptr {{.*}}@width,
// CHECK: call void @[[PLAIN]](ptr {{.*}}@height,
// CHECK: call void @[[CHANGED:set[.0-9]*]](ptr {{.*}}@user,
// CHECK: define {{.*}} @[[PLAIN]](
// CHECK-NOT: call
// CHECK: define {{.*}} @[[CHANGED]](
// CHECK: call {{.*}} @{{ctx_write_mem|__bastion_wrote}}({{.*}} %place,
int main(int argc, char** argv) {
  set(&width, argc);
  set(&height, argc);
  set(&user, argc);
  return setuid(user);
}
