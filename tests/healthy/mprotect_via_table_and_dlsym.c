// Calls mprotect through a table of function pointers and through dlsym. No
// direct call to it exists, and the same call site also reaches madvise.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

typedef int (*range_operation)(void*, size_t, int);
static range_operation volatile operations[] = {mprotect, madvise, NULL};
enum { LINKED_PROTECT, ADVISE, LOOKED_UP_PROTECT };

__attribute__((noinline)) static void apply(int which, char* page, int value) {
  CHECK(operations[which](page, 4096, value) == 0);
}

int main(void) {
  operations[LOOKED_UP_PROTECT] = dlsym(RTLD_DEFAULT, "mprotect");
  CHECK(operations[LOOKED_UP_PROTECT] != NULL);
  int zero = open("/dev/zero", O_RDONLY);
  char* page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(zero >= 0 && page != MAP_FAILED);

  apply(LINKED_PROTECT, page, PROT_READ | PROT_WRITE);
  page[0] = 1;
  apply(ADVISE, page, MADV_DONTNEED);
  CHECK(page[0] == 0);
  apply(LOOKED_UP_PROTECT, page, PROT_READ);
  CHECK(read(zero, page, 1) == -1 && errno == EFAULT);
  apply(LOOKED_UP_PROTECT, page, PROT_READ | PROT_WRITE);
  CHECK(read(zero, page, 1) == 1);
  puts("ok");
  return 0;
}
