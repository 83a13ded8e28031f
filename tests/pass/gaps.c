// The facts say where a change to an argument would not be seen, and only if there is such a place.
// RUN: %frontend %s | %describe | %facts | FileCheck %s --check-prefix=WHOLE \
// RUN:   --implicit-check-not=seen
// RUN: %frontend -DLENDS %s | %describe | %facts | FileCheck %s
#include <unistd.h>

void configure(int* user);
static int user;

// WHOLE: setuid
// CHECK: a change is not seen {{.*}}configure
int main(int argc, char** argv) {
  user = argc;
#ifdef LENDS
  configure(&user);
#endif
  return setuid(user);
}
