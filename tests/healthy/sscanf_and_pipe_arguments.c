// Overwrites default settings with sscanf and then with read from a pipe. The
// values that reach mmap and chmod were stored by libc and by the kernel.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

struct settings {
  size_t length;
  int prot;
  unsigned mode;
  char path[16];
};
static const char* volatile text = "12288 3 640 parsed";

__attribute__((noinline)) static void apply(const struct settings* s, size_t length,
                                            unsigned mode) {
  char* area = mmap(NULL, s->length, s->prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(area != MAP_FAILED && s->length == length);
  CHECK(++*(volatile char*)&area[length - 1] == 1);
  CHECK(munmap(area, length) == 0);
  int fd = open(s->path, O_CREAT | O_WRONLY, 0600);
  struct stat info;
  CHECK(fd >= 0 && chmod(s->path, s->mode) == 0);
  CHECK(fstat(fd, &info) == 0 && (info.st_mode & 0777) == mode);
  CHECK(close(fd) == 0 && unlink(s->path) == 0);
}

int main(void) {
  struct settings s = {4096, PROT_READ | PROT_WRITE, 0400, "default"};
  apply(&s, 4096, 0400);

  s.prot = PROT_NONE;
  CHECK(sscanf(text, "%zu %d %o %15s", &s.length, &s.prot, &s.mode, s.path) == 4);
  apply(&s, 12288, 0640);

  const struct settings sent = {20480, PROT_READ | PROT_WRITE, 0604, "piped"};
  int channel[2];
  CHECK(pipe(channel) == 0);
  CHECK(write(channel[1], &sent, sizeof sent) == sizeof sent);
  CHECK(read(channel[0], &s, sizeof s) == sizeof s);
  apply(&s, 20480, 0604);
  puts("ok");
  return 0;
}
