// A worker shuts itself in as a privilege-separated server does: new namespaces and an empty root
// if it may, no descriptors and little address space. It then fills many new records with
// arguments.
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "check.h"

struct Record {
  size_t length;
  struct Record* next;
};

static int work(void) {
  if (geteuid() == 0) CHECK(chroot("empty") == 0 && chdir("/") == 0 && setuid(65534) == 0);
  const struct rlimit none = {0, 0}, little = {128 << 20, 128 << 20};
  CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0 && setrlimit(RLIMIT_AS, &little) == 0);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);

  struct Record* records = NULL;
  for (size_t i = 0; i < 200000; i++) {
    struct Record* record = malloc(sizeof *record);
    CHECK(record != NULL);
    *record = (struct Record){4096 + i, records};
    records = record;
  }
  for (; records != NULL; records = records->next) {
    if (records->length % 20000 == 0) MAP_AND_TOUCH(records->length, PROT_READ);
  }
  const pid_t child = fork();
  MAP_AND_TOUCH(4096, PROT_READ);
  return child == 0 ? 6 : exit_code_of(child);
}

int main(void) {
  CHECK(mkdir("empty", 0755) == 0);
  CHECK(unshare(CLONE_NEWPID | CLONE_NEWNET) == 0 || errno == EPERM);
  const pid_t child = fork();
  if (child == 0) _exit(work());
  CHECK(exit_code_of(child) == 6 && rmdir("empty") == 0);
  puts("ok");
  return 0;
}
