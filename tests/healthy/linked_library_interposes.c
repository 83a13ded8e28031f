// Links a library that defines chmod itself, runs before main, owns a variable that this
// position-dependent program copies, and is given the address of a libc function.
// Flags: -fno-pie -no-pie -L. -llinked_library_interposes -Wl,-rpath,$ORIGIN
#define _GNU_SOURCE

#include "check.h"

extern size_t library_length;
int library_apply(int (*protect)(void*, size_t, int));

int main(void) {
  CHECK(library_length == 8192);
  library_length += 4096;
  CHECK(library_apply(mprotect) == 0);
  MAP_AND_TOUCH(library_length, PROT_READ);

  struct stat status;
  CHECK(close(creat("file.real", 0600)) == 0 && chmod("file", 0666) == 0);
  CHECK(stat("file.real", &status) == 0 && (status.st_mode & 0777) == 0644);
  CHECK(unlink("file.real") == 0);
  puts("ok");
  return 0;
}
