// Handlers nest, fork, overflow the stack and leave by siglongjmp, with calls all the way.
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>

#include "check.h"

static sigjmp_buf outside, in_handler;
static char alternate[1 << 17];
static volatile pid_t child = -1;

static void inner(int signal) {
  MAP_AND_TOUCH(signal, PROT_READ);
  siglongjmp(in_handler, 1);
}

static void outer(int signal) {
  if (sigsetjmp(in_handler, 1) == 0) raise(SIGUSR2);
  MAP_AND_TOUCH(signal, PROT_READ);
  child = fork();
}

static void overflowed(int signal) {
  MAP_AND_TOUCH(signal, PROT_READ);
  siglongjmp(outside, 1);
}

static int descend(const volatile char* above) {
  volatile char frame[4000] = {*above};
  return frame[0] != 0 ? 0 : descend(frame) + frame[1];
}

int main(void) {
  const struct rlimit small = {1 << 20, 1 << 20};
  const stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
  const struct sigaction on_fault = {.sa_handler = overflowed, .sa_flags = SA_ONSTACK};
  CHECK(setrlimit(RLIMIT_STACK, &small) == 0 && sigaltstack(&stack, NULL) == 0);
  sigaction(SIGSEGV, &on_fault, NULL);
  signal(SIGUSR1, outer);
  signal(SIGUSR2, inner);
  for (volatile int i = 0; i < 2; i++) {
    if (sigsetjmp(outside, 1) == 0) CHECK(descend("") < 0);
    raise(SIGUSR1);
    MAP_AND_TOUCH(4096, PROT_READ);
    if (child == 0) _exit(7);
    CHECK(exit_code_of(child) == 7);
  }
  puts("ok");
}
