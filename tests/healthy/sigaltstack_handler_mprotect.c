// A signal handler on an alternate stack calls mprotect. Its call chain crosses
// a kernel signal frame and continues on a different stack.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

static char alternate[1 << 17];
static char* volatile page;
static volatile sig_atomic_t handled;

static void unlock_page(int signal_number) {
  uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
  CHECK(signal_number == SIGUSR1);
  CHECK(frame - (uintptr_t)alternate < sizeof alternate);
  CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0);
  handled++;
}

int main(void) {
  stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate}, previous;
  struct sigaction action = {.sa_handler = unlock_page, .sa_flags = SA_ONSTACK};
  CHECK(sigaltstack(&stack, &previous) == 0);
  CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  for (int round = 1; round <= 3; round++) {
    CHECK(raise(SIGUSR1) == 0 && handled == round);
    CHECK(++page[0] == round);
    CHECK(mprotect(page, 4096, PROT_NONE) == 0);
  }
  CHECK(sigaltstack(&previous, NULL) == 0);
  puts("ok");
  return 0;
}
