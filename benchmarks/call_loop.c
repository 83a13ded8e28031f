// One cheap sensitive call with scalar arguments, made over and over under ten of the program's
// frames.
#include <sys/socket.h>

#include "rounds.h"

// Reading the clock costs a good part of a plain call, so only one call in so many is timed.
enum { CALLS_PER_SAMPLE = 1024 };

static int listener;
static int backlog;

// The statement after each call keeps it from becoming a jump.
#define FRAME(name, call)                           \
  __attribute__((noinline)) static int name(void) { \
    const int result = call;                        \
    __asm__ volatile("" ::: "memory");              \
    return result;                                  \
  }
FRAME(Tenth, listen(listener, backlog))
FRAME(Ninth, Tenth())
FRAME(Eighth, Ninth())
FRAME(Seventh, Eighth())
FRAME(Sixth, Seventh())
FRAME(Fifth, Sixth())
FRAME(Fourth, Fifth())
FRAME(Third, Fourth())

__attribute__((noinline)) static void Second(double deadline, struct Tally* tally) {
  do {
    const double start = Now();
    if (Third() != 0) exit(1);
    AddSample(tally, Now() - start);
    for (int i = 1; i < CALLS_PER_SAMPLE; ++i) Third();
    tally->operations += CALLS_PER_SAMPLE;
  } while (Now() < deadline);
}

int main(int argc, char** argv) {
  (void)argv;
  backlog = argc;
  listener = socket(AF_UNIX, SOCK_STREAM, 0);
  // With no name, the kernel picks one.
  if (bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) != 0) return 1;
  ServeRounds(Second);
  return 0;
}
