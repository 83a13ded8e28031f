// Passes what the kernel refuses or never looks at, and expects its usual answers: bad pointers,
// oversized strings and lengths, uninitialised padding, and a string at the very end of a mapping.
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "check.h"

#define FAILS_WITH(error, call) CHECK((call) == -1 && errno == (error))

int main(void) {
  char* pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && munmap(pages + 4096, 4096) == 0);
  CREATE_AND_CHMOD(strcpy(pages + 4096 - 5, "edge"), 0640);
  pages[4095] = 'x';
  FAILS_WITH(EFAULT, chmod(pages + 4096 - 5, 0600));
  FAILS_WITH(EFAULT, chmod(pages + 4096, 0600));
  FAILS_WITH(ENOENT, chmod("", 0600));

  char* huge = calloc(1, 200001);
  CHECK(huge != NULL);
  FAILS_WITH(ENAMETOOLONG, chmod(memset(huge, 'a', 200000), 0600));
  char *too_long[] = {huge, NULL}, *bad_element[] = {"sh", pages + 4096, NULL};
  FAILS_WITH(E2BIG, execv("/bin/sh", too_long));
  FAILS_WITH(EFAULT, execv("/bin/sh", bad_element));
  FAILS_WITH(ENOENT, execve("absent", too_long, NULL));

  struct sockaddr_un* address = malloc(sizeof *address);
  CHECK(address != NULL);
  address->sun_family = AF_UNIX;
  strcpy(address->sun_path, "absent");
  const int local = socket(AF_UNIX, SOCK_STREAM, 0), internet = socket(AF_INET, SOCK_STREAM, 0);
  FAILS_WITH(ENOENT, connect(local, (struct sockaddr*)address, sizeof *address));
  FAILS_WITH(EINVAL, connect(local, (struct sockaddr*)address, 1 << 30));
  FAILS_WITH(EINVAL, connect(local, (struct sockaddr*)address, 0));
  FAILS_WITH(EFAULT, bind(local, (struct sockaddr*)(pages + 4090), 16));

  struct sockaddr_in partly_set;
  partly_set.sin_family = AF_INET;
  partly_set.sin_port = 0;
  partly_set.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  CHECK(bind(internet, (struct sockaddr*)&partly_set, sizeof partly_set) == 0);

  CHECK(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE, -1, 0) == MAP_FAILED && errno == EBADF);
  FAILS_WITH(ENOMEM, mprotect(pages, 1UL << 46, PROT_READ | PROT_WRITE));
  puts("ok");
  return 0;
}
