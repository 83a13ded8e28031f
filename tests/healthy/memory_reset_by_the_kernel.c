// Memory that held an argument changes with no store to it: it is discarded, wiped on fork, mapped
// over, written through a second mapping or its file, or handed out again by calloc.
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

#include "check.h"

struct Slot {
  size_t extra;
  char suffix[16];
};

static void use(const struct Slot* slot, size_t expected) {
  char path[32] = "file";
  CHECK(slot->extra == expected);
  MAP_AND_TOUCH(4096 + slot->extra, PROT_READ);
  CREATE_AND_CHMOD(strcat(path, slot->suffix), 0640);
}

static void fill(struct Slot* slot) {
  *slot = (struct Slot){4096, ".old"};
  use(slot, 4096);
}

int main(void) {
  const int rights = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  struct Slot* slot = mmap(NULL, 4096, rights, anonymous, -1, 0);
  CHECK(slot != MAP_FAILED);
  use(slot, 0);
  fill(slot);
  CHECK(madvise(slot, 4096, MADV_DONTNEED) == 0);
  use(slot, 0);

  fill(slot);
  CHECK(madvise(slot, 4096, MADV_WIPEONFORK) == 0);
  const pid_t child = fork();
  use(slot, child == 0 ? 0 : 4096);
  if (child == 0) _exit(0);
  CHECK(exit_code_of(child) == 0);
  CHECK(mmap(slot, 4096, rights, anonymous | MAP_FIXED, -1, 0) == slot);
  use(slot, 0);

  const int file = memfd_create("slots", 0);
  CHECK(ftruncate(file, 4096) == 0);
  struct Slot* view = mmap(NULL, 4096, rights, MAP_SHARED, file, 0);
  CHECK(view != MAP_FAILED && mmap(slot, 4096, rights, MAP_SHARED | MAP_FIXED, file, 0) == slot);
  fill(slot);
  CHECK(pwrite(file, &(struct Slot){8192, ".file"}, sizeof *slot, 0) == sizeof *slot);
  use(view, 8192);
  use(slot, 8192);

  for (int round = 0; round < 20; round++) {
    slot = calloc(200, sizeof *slot);
    use(slot, 0);
    fill(slot);
    if (round % 2) explicit_bzero(slot, sizeof *slot);
    use(slot, round % 2 ? 0 : 4096);
    free(slot);
  }
  puts("ok");
  return 0;
}
