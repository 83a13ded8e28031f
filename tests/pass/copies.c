// A copy of memory carries damage along, and a string is checked before a library copies it.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// CHECK-LABEL: define {{.*}} @main(
// CHECK: call i64 @read(
// CHECK: @__bastion_wrote(
// CHECK: call void @llvm.memcpy
// CHECK: @__bastion_copied(
// CHECK: @__bastion_check_text(
// CHECK: call ptr @strcpy(
// CHECK: @__bastion_wrote(
// CHECK: @chmod(
int main(void) {
  char line[32] = "", saved[32], path[32];
  if (read(0, line, 31) < 0) return 1;
  memcpy(saved, line, sizeof line);
  strcpy(path, saved);
  return chmod(path, 0600);
}
