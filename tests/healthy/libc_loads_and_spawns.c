// Libc makes sensitive calls, loads libraries and starts processes for functions whose names say
// nothing of it.
#define _GNU_SOURCE
#include <execinfo.h>
#include <iconv.h>
#include <ifaddrs.h>
#include <locale.h>
#include <netdb.h>
#include <pty.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "check.h"

int main(void) {
  void* frames[8];
  CHECK(backtrace(frames, 8) > 1);
  CHECK(setlocale(LC_ALL, "C.UTF-8") != NULL);
  CHECK(getservbyname("no-such-service", "tcp") == NULL);

  char name[16] = "stale", wide[] = "i\0c\0o\0n\0v\0\0", *from = wide, *to = name;
  size_t from_size = sizeof wide, to_size = sizeof name;
  iconv_t converter = iconv_open("UTF-8", "UTF-16LE");
  CHECK(converter != (iconv_t)-1 && iconv(converter, &from, &from_size, &to, &to_size) == 0);
  CHECK(iconv_close(converter) == 0);
  CREATE_AND_CHMOD(name, 0640);

  wordexp_t words;
  CHECK(wordexp("$(echo expanded)", &words, 0) == 0 && words.we_wordc == 1);
  CREATE_AND_CHMOD(words.we_wordv[0], 0640);

  struct ifaddrs* interfaces = NULL;
  CHECK(getifaddrs(&interfaces) == 0);
  freeifaddrs(interfaces);
  FILE* mapped = fopen("/proc/self/exe", "rm");
  CHECK(mapped != NULL && fgetc(mapped) == 0x7f && fclose(mapped) == 0);
  CHECK(close(creat("file", 0600)) == 0 && lchmod("file", 0640) == 0 && unlink("file") == 0);

  int terminal = -1;
  const pid_t child = forkpty(&terminal, NULL, NULL, NULL);
  if (child == 0) _exit(isatty(0));
  CHECK(exit_code_of(child) == 1);
  puts("ok");
  return 0;
}
