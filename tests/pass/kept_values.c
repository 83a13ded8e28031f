// A value that rests in the frame during a call is tracked there. One that is used at once is not.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

void await_request(void);

// CHECK-LABEL: define {{.*}} @main(
// CHECK: @getgid(
// CHECK-NOT: @ctx_{{read|write}}_mem(
// CHECK: @setgid(
// CHECK: @getuid(
// CHECK: @ctx_write_mem(ptr {{[^%]*}}[[SLOT:%[0-9]+]],
// CHECK: @await_request(
// CHECK: @ctx_read_mem({{.*}} [[SLOT]],
// CHECK: @setuid(
int main(void) {
  setgid(getgid());
  const unsigned user = getuid();
  await_request();
  return setuid(user);
}
