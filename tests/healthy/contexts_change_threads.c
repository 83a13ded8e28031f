// A context runs on one thread and then another; others are chained, restarted and made anew.
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "check.h"

static ucontext_t traveller, home, first, second, checkpoint;
static char stacks[3][1 << 16];
static volatile int steps;

static void on_signal(int signal) { MAP_AND_TOUCH(signal, PROT_READ); }

static void travel(void) {
  for (;;) {
    MAP_AND_TOUCH(4096, PROT_READ);
    raise(SIGUSR1);
    ++steps;
    swapcontext(&traveller, &home);
    CREATE_AND_CHMOD("travelled", 0600);
  }
}

static void* host(void* unused) {
  CHECK(swapcontext(&home, &traveller) == 0);
  return unused;
}

static void finish(void) {
  MAP_AND_TOUCH(8192, PROT_READ);
  ++steps;
}

static void make(ucontext_t* context, int stack, void (*function)(void), ucontext_t* next) {
  getcontext(context);
  context->uc_stack = (stack_t){.ss_sp = stacks[stack], .ss_size = sizeof stacks[stack]};
  context->uc_link = next;
  makecontext(context, function, 0);
}

int main(void) {
  signal(SIGUSR1, on_signal);
  make(&traveller, 0, travel, NULL);
  for (int i = 0; i < 3; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, host, NULL) == 0 && pthread_join(thread, NULL) == 0);
    host(NULL);
  }
  for (int i = 0; i < 2; i++) {
    make(&second, 2, finish, &home);
    make(&first, 1, finish, &second);
    swapcontext(&home, &first);
  }
  getcontext(&checkpoint);
  finish();
  if (steps < 13) setcontext(&checkpoint);
  CHECK(steps == 13);
  puts("ok");
}
