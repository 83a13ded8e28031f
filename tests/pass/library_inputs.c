// The text that a library parses into an argument is checked before it is read. Other text is not.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <stdlib.h>
#include <unistd.h>

static char user[16], width[16];

// CHECK-LABEL: define {{.*}} @main(
// CHECK-NOT: @__bastion_check
// CHECK: @strtol(ptr {{.*}}@width,
// CHECK: @__bastion_check_text({{.*}} @user,
// CHECK: @strtol(ptr {{.*}}@user,
int main(void) {
  if (read(0, user, 15) < 0 || read(0, width, 15) < 0) return 1;
  if (strtol(width, 0, 10) > 80) return 1;
  return setuid(strtol(user, 0, 10));
}
