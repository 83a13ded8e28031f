// An indirect call passes its arguments only to the functions of its type.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

static unsigned user;
static long width;
static int become(unsigned id) { return setuid(id); }
static int draw(long columns) { return columns > 80; }
static int (*volatile on_user)(unsigned) = become;
static int (*volatile on_width)(long) = draw;

// CHECK-LABEL: define {{.*}} @main(
// CHECK-NOT: @ctx_{{.*}}_mem({{.*}} @width
// CHECK: @ctx_write_mem({{.*}} @user
// CHECK-NOT: @ctx_{{.*}}_mem({{.*}} @width
// CHECK: @ctx_read_mem({{.*}} @user
int main(int argc, char** argv) {
  width = argc;
  user = argc;
  on_width(width);
  return on_user(user);
}
