// A qsort comparator opens sockets to rank socket types. Its callers are
// recursive libc frames, and its arguments sit in an array that libc reorders.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

static int reported_type(int type) {
  int fd = socket(AF_UNIX, type, 0), reported;
  socklen_t size = sizeof reported;
  CHECK(fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_TYPE, &reported, &size) == 0);
  CHECK(reported == type && close(fd) == 0);
  return reported;
}

static int compare(const void* left, const void* right) {
  return reported_type(*(const int*)left) - reported_type(*(const int*)right);
}

int main(void) {
  const int kinds[] = {SOCK_SEQPACKET, SOCK_STREAM, SOCK_DGRAM};
  int types[12];
  for (int i = 0; i < 12; i++) types[i] = kinds[i % 3];
  qsort(types, 12, sizeof *types, compare);
  for (int i = 0; i < 12; i++) CHECK(types[i] == types[i / 4 * 4]);
  CHECK(types[0] < types[4] && types[4] < types[8]);
  puts("ok");
  return 0;
}
