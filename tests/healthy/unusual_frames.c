// Frames that are awkward to unwind or to match with their calls: realigned, of variable size, in
// another calling convention, entered by a computed goto, or ending in a call that never returns.
// Flags: -fomit-frame-pointer -fno-asynchronous-unwind-tables -fstack-protector-all -fno-plt
#define _GNU_SOURCE
#include <alloca.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define OUT_OF_LINE __attribute__((noinline))

static void on_scope_end(const size_t* length) { MAP_AND_TOUCH(*length, PROT_READ); }

OUT_OF_LINE __attribute__((noreturn, cold)) static void finish(size_t length) {
  MAP_AND_TOUCH(length, PROT_READ);
  puts("ok");
  exit(0);
}

OUT_OF_LINE __attribute__((ms_abi)) static void windows_style(size_t a, int b, int c, int d,
                                                              int e) {
  MAP_AND_TOUCH(a + (size_t)(b + c + d), e);
}

OUT_OF_LINE static void realigned(size_t size) {
  _Alignas(256) char aligned[300];
  char variable[size];
  char* more = alloca(size * 3);
  __attribute__((cleanup(on_scope_end))) const size_t length = size * 4096;
  snprintf(aligned, sizeof aligned, "file-%zu", size);
  CREATE_AND_CHMOD(strcpy(more, strcpy(variable, aligned)), 0640);
  windows_style(length, 1, 2, 3, PROT_READ);
}

static int pong(size_t remaining);
OUT_OF_LINE static int ping(size_t remaining) {
  if (remaining == 0) return mprotect(NULL, remaining, PROT_READ);
  __attribute__((musttail)) return pong(remaining - 1);
}
static int (*volatile next_step)(size_t) = ping;
OUT_OF_LINE static int pong(size_t remaining) {
  __attribute__((musttail)) return next_step(remaining);
}

OUT_OF_LINE static void interpret(const unsigned char* program) {
  static const void* const kOperations[] = {&&grow, &&call, &&bounce, &&stop};
  size_t accumulator = 16;
  goto* kOperations[*program++];
grow:
  accumulator *= 2;
  goto* kOperations[*program++];
call:
  realigned(accumulator);
  goto* kOperations[*program++];
bounce:
  CHECK(pong(1000000) == 0);
  goto* kOperations[*program++];
stop:
  finish(accumulator);
}

int main(void) {
  static unsigned char program[] = {1, 0, 1, 2, 0, 3};
  interpret(program);
}
