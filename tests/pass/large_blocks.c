// A block that is known to be too large for entries lowers the grade of what rests in it.
// RUN: %frontend -DSIZE=4096 %s | %describe | %facts | FileCheck %s --check-prefix=SMALL \
// RUN:   --implicit-check-not=seen
// RUN: %frontend -DSIZE=2000000 %s | %describe | %facts | FileCheck %s
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// SMALL: chmod
// CHECK: a change is not seen {{.*}}too large
int main(int argc, char** argv) {
  char* path = malloc(SIZE);
  strcpy(path, argv[1]);
  return chmod(path, 0600);
}
