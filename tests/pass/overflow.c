// A copy into an array field is no write to its neighbour, even at the start of a global.
// RUN: %frontend %s | %instrument | FileCheck %s --implicit-check-not=bastion.escaped
#include <string.h>
#include <unistd.h>

static struct account { char name[16]; int uid; } account;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: store i32 %argc
// CHECK: @ctx_write_mem(
// CHECK: call void @llvm.memcpy
// CHECK-NOT: @__bastion_{{copied|wrote|track}}
// CHECK: @ctx_read_mem(
// CHECK: @setuid(
int main(int argc, char** argv) {
  account.uid = argc;
  memcpy(account.name, argv[0], argc);
  return setuid(account.uid);
}
