// A copy moves shadow entries, and a library's output starts them.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// CHECK-LABEL: define {{.*}} @main(
// CHECK: call i64 @read(
// CHECK: call void @__bastion_record(
// CHECK: call ptr @strcpy(
// CHECK: call void @__bastion_copy(
// CHECK: @chmod(
int main(void) {
  char line[32] = "", path[32];
  if (read(0, line, 31) < 0) return 1;
  strcpy(path, line);
  return chmod(path, 0600);
}
