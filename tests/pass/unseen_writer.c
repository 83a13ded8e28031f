// A variable that unknown code may write gets no shadow copy.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <unistd.h>

void configure(int* uid);

// CHECK-LABEL: define {{.*}} @main(
// CHECK-NOT: @ctx_{{read|write}}_mem
// CHECK: @setuid(
int main(int argc, char** argv) {
  int uid = argc;
  configure(&uid);
  return setuid(uid);
}
