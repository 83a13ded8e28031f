// Handlers for real faults make calls: one unprotects the page that the kernel names and resumes,
// one survives a stack overflow, and one runs inside another.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

#include "check.h"

static sigjmp_buf recovery;
static char* lazy;
enum { kLazySize = 8 * 4096 };

static void on_nested(int signal) { MAP_AND_TOUCH((size_t)signal * 4096, PROT_READ); }

static void on_fault(int signal, siginfo_t* info, void* context) {
  CHECK(signal == SIGSEGV && context != NULL);
  const uintptr_t address = (uintptr_t)info->si_addr;
  if (address - (uintptr_t)lazy < kLazySize) {
    CHECK(mprotect((void*)(address & ~(uintptr_t)4095), 4096, PROT_READ | PROT_WRITE) == 0);
    return;
  }
  CHECK(raise(SIGUSR1) == 0);
  siglongjmp(recovery, 1);
}

__attribute__((noinline)) static size_t overflow(size_t depth) {
  volatile char ballast[8192];
  ballast[0] = 1;
  return depth == SIZE_MAX ? 0 : overflow(depth + 1) + (size_t)ballast[0];
}

int main(void) {
  static char alternate[1 << 17];
  const stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
  const struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  const struct sigaction nested = {.sa_handler = on_nested};
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &fault, NULL) == 0);
  CHECK(sigaction(SIGUSR1, &nested, NULL) == 0);

  lazy = mmap(NULL, kLazySize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(lazy != MAP_FAILED);
  for (int at = 0; at < kLazySize / 2; at += 4096) ((volatile char*)lazy)[at] = 1;
  // This fault happens inside libc.
  CHECK(snprintf(lazy + kLazySize - 4099, 32, "lazy-%d", getpid()) > 0);
  CREATE_AND_CHMOD(lazy + kLazySize - 4099, 0640);

  if (sigsetjmp(recovery, 1) == 0) CHECK(overflow(0) == 0);
  MAP_AND_TOUCH(4096, PROT_READ);
  puts("ok");
  return 0;
}
