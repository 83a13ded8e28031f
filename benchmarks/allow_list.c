// A plain seccomp allow-list, for comparison. Preloaded, it confines the program before main to the
// system call numbers in $ALLOWED_CALLS. Any other call ends the process with SIGSYS, or fails if
// $OTHER_CALLS_FAIL is set.
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void Require(int succeeded) {
  if (succeeded) return;
  fputs("cannot install the allow-list\n", stderr);
  _exit(125);
}

__attribute__((constructor)) static void Confine(void) {
  char* next = getenv("ALLOWED_CALLS");
  const int kills = getenv("OTHER_CALLS_FAIL") == NULL;
  scmp_filter_ctx filter = seccomp_init(kills ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(ENOSYS));
  Require(next != NULL && filter != NULL);
  Require(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0);
  while (*next != '\0') {
    const char* start = next;
    const int number = (int)strtol(start, &next, 10);
    Require(next != start && seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0) == 0);
  }
  unsetenv("LD_PRELOAD");  // What the program starts inherits the filter itself.
  Require(seccomp_load(filter) == 0);
  seccomp_release(filter);
}
