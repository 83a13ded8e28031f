// A variable with a great many writers is tracked if they run at start-up, and not if they serve.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <sys/socket.h>
#include <unistd.h>

#define TEN(step) step step step step step step step step step step
static unsigned configured, counted;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: @ctx_write_mem({{.*}} @configured
// CHECK-LABEL: define {{.*}} @serve(
// CHECK-NOT: @ctx_write_mem({{.*}} @counted
// CHECK: @ctx_read_mem({{.*}} @configured
// CHECK: @setuid(
static void serve(int client) {
  TEN(TEN(TEN(counted = client;)))
  setuid(configured + counted);
}

int main(int argc, char** argv) {
  TEN(TEN(TEN(configured = argc;)))
  for (;;) serve(accept(0, 0, 0));
}
