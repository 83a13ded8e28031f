// A buffer is given up when a library may keep it, and not when one is known only to read it.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void remember(char* buffer);
static char path[64];

// CHECK-LABEL: define {{.*}} @main(
// CHECK-NOT: @__bastion_give_up
// CHECK: @puts(
// CHECK: @__bastion_give_up{{(_run)?}}({{.*}} @path,
// CHECK: @remember(
int main(int argc, char** argv) {
  strcpy(path, argv[0]);
  puts(path);
  if (argc > 1) remember(path);
  return execv(path, argv);
}
