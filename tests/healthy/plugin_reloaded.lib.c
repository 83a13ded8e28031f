#include <sys/syscall.h>

#include "check.h"

static __thread volatile char scratch[1 << 18];

__attribute__((constructor)) static void arrive(void) { MAP_AND_TOUCH(4096, PROT_READ); }
__attribute__((destructor)) static void depart(void) { CREATE_AND_CHMOD("departed", 0600); }

long raw_parent(void) {
  long result = SYS_getppid;
  __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
  return result + scratch[9];
}
