// Maps and protects memory through syscall(). Every argument is shifted by one
// position, and one of the syscall numbers is only known at run time.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static volatile long protect_number = SYS_mprotect;

int main(void) {
  long length = 2 * sysconf(_SC_PAGESIZE);
  long flags = MAP_PRIVATE | MAP_ANONYMOUS, writable = PROT_READ | PROT_WRITE;
  long address = syscall(SYS_mmap, 0L, length, (long)PROT_NONE, flags, -1L, 0L);
  CHECK(address != -1);
  CHECK(syscall(protect_number, address, length, writable) == 0);

  volatile char* area = (volatile char*)address;
  CHECK(++area[0] == 1 && ++area[length - 1] == 1);
  CHECK(syscall(SYS_munmap, address, length) == 0);
  CHECK(syscall(protect_number, address, length, writable) == -1);
  CHECK(errno == ENOMEM);
  puts("ok");
  return 0;
}
