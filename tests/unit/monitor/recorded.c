// Makes getppid from the kinds of stack that a shadow stack has to agree with, and last from a
// forged one.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void* first_return_address;

static int compare(const void* left, const void* right) { return getppid() < 0 && left < right; }

static void on_signal(int signal) {
  getppid();
  if (signal == SIGUSR1) raise(SIGUSR2);
}

// The second time, it shows the return address that it had the first.
static void called_twice(void) {
  void** slot = (void**)__builtin_frame_address(0) + 1;
  void* real = *slot;
  if (first_return_address == NULL) first_return_address = real;
  *slot = first_return_address;
  getppid();
  *slot = real;
}

int main(void) {
  char pair[] = {0, 1};
  qsort(pair, sizeof pair, 1, compare);
  signal(SIGUSR1, on_signal);
  signal(SIGUSR2, on_signal);
  raise(SIGUSR1);
  called_twice();
  called_twice();
}
