// A fast timer interrupts the program anywhere: in prologues, the PLT, the vDSO, and between
// binding an argument and using it. The handler then runs the very call site that it interrupted.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#include "check.h"

static volatile sig_atomic_t handled;

__attribute__((noinline)) static void map_pages(size_t pages) {
  MAP_AND_TOUCH(pages * 4096, PROT_READ);
}

static void arm(void) {
  const struct itimerval soon = {.it_value.tv_usec = 20 + handled % 97};
  setitimer(ITIMER_REAL, &soon, NULL);
}

static void on_timer(int signal) {
  map_pages((size_t)signal + (size_t)handled % 5);
  if (++handled < 1500) arm();
}

int main(void) {
  const struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART};
  CHECK(sigaction(SIGALRM, &action, NULL) == 0);
  arm();
  for (size_t round = 0; handled < 1500; round++) {
    struct timespec now;
    char* text = malloc(64 + round % 512);
    CHECK(text != NULL && clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    snprintf(text, 64, "%ld", now.tv_nsec);
    if (round % 64 == 0) map_pages(strlen(text));
    free(text);
  }
  puts("ok");
  return 0;
}
