// Generates a function, runs it, patches it and runs it again. Its result is an argument.
#define _GNU_SOURCE
#include <string.h>

#include "check.h"

int main(void) {
  const unsigned char returns_4096[] = {0xf3, 0x0f, 0x1e, 0xfa, 0xb8, 0, 0x10, 0, 0, 0xc3};
  unsigned char* code = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(code != MAP_FAILED);
  memcpy(code, returns_4096, sizeof returns_4096);
  for (unsigned pages = 1; pages <= 3; pages++) {
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    const unsigned length = ((unsigned (*)(void))code)();
    CHECK(length == pages * 4096);
    MAP_AND_TOUCH(length, PROT_READ);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_WRITE) == 0);
    code[6] += 0x10;
  }
  puts("ok");
  return 0;
}
