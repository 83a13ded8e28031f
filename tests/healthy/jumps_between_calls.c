// Calls are reached by switches, computed gotos and __builtin_longjmp, and by a longjmp that goes
// back over them.
#include <setjmp.h>
#include <sys/socket.h>

#include "check.h"

static void* builtin_buffer[5];
static jmp_buf again;
static volatile int rounds;

__attribute__((noinline)) static void by_switch(int kind) {
  switch (kind) {
    case 0:
      MAP_AND_TOUCH(4096, PROT_READ);
      __attribute__((fallthrough));
    case 1:
      CREATE_AND_CHMOD("switched", 0600);
      break;
    case 2:
      close(socket(AF_UNIX, SOCK_STREAM, 0));
      __attribute__((fallthrough));
    case 3:
      CHECK(getppid() > 0);
      break;
    case 4:
      CHECK(mprotect(NULL, 0, PROT_READ) == 0);
      break;
    default:
      umask(077);
  }
}

__attribute__((noinline)) static void interpret(const volatile char* code) {
  static const void* const kLabels[] = {&&stop, &&map, &&change};
  goto* kLabels[(int)*code++];
map:
  MAP_AND_TOUCH(8192, PROT_READ);
  goto* kLabels[(int)*code++];
change:
  CREATE_AND_CHMOD("interpreted", 0640);
  goto* kLabels[(int)*code++];
stop:;
}

__attribute__((noinline)) static void give_up(void) {
  MAP_AND_TOUCH(4096, PROT_READ);
  __builtin_longjmp(builtin_buffer, 1);
}

__attribute__((noinline)) static void try_once(void) {
  if (__builtin_setjmp(builtin_buffer) == 0) give_up();
  CREATE_AND_CHMOD("recovered", 0600);
}

int main(void) {
  setjmp(again);
  by_switch(rounds);
  interpret("\2\1\1\2");
  try_once();
  if (++rounds < 6) longjmp(again, 1);
  puts("ok");
}
