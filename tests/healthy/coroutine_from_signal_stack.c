// The portable way to make a coroutine: a handler on an alternate stack saves its place and
// returns, and longjmp goes back there afterwards.
// Flags: -U_FORTIFY_SOURCE
#include <setjmp.h>
#include <signal.h>

#include "check.h"

static jmp_buf scheduler, coroutine;
static char stack[1 << 17];
static volatile int turns;

__attribute__((noinline)) static void run(void) {
  for (;;) {
    MAP_AND_TOUCH(4096, PROT_READ);
    ++turns;
    if (_setjmp(coroutine) == 0) _longjmp(scheduler, 1);
    CREATE_AND_CHMOD("resumed", 0600);
  }
}

static void boot(int signal) {
  if (signal != 0 && _setjmp(coroutine) != 0) run();
}

static void tick(int signal) { MAP_AND_TOUCH(signal, PROT_READ); }

int main(void) {
  const struct sigaction action = {.sa_handler = boot, .sa_flags = SA_ONSTACK};
  CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
  CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  signal(SIGUSR2, tick);
  while (turns < 3) {
    if (_setjmp(scheduler) == 0) _longjmp(coroutine, 1);
    raise(SIGUSR2);
  }
  puts("ok");
}
