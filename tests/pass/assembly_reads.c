// Assembly that only reads a buffer leaves it tracked. With a clobber of memory, it is given up.
// RUN: %frontend -DCLOBBERS= %s | %instrument | FileCheck %s --check-prefix=READS \
// RUN:   --implicit-check-not="call {{.*}} @__bastion_give_up"
// RUN: %frontend -DCLOBBERS=': "memory"' %s | %instrument | FileCheck %s
#include <string.h>
#include <sys/stat.h>

// READS: call {{.*}} asm
// CHECK: call {{.*}} @__bastion_give_up
// CHECK: call {{.*}} asm
int main(int argc, char** argv) {
  char path[64];
  unsigned long sum = argc;
  strncpy(path, argv[0], sizeof path);
  __asm__("crc32q (%1), %0" : "+r"(sum) : "r"(path), "m"(*(const char(*)[8])path) CLOBBERS);
  return chmod(path, 0600) + (sum == 0);
}
