// Every kind of libc function that writes a string, in place or into memory of its own, makes a
// path. One buffer is reused, so a copy that is not kept up would be stale.
#define _GNU_SOURCE
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "check.h"

int main(void) {
  static char path[PATH_MAX] = "initial";
  CREATE_AND_CHMOD(path, 0600);

  strcpy(path, "temporary-XXXXXX");
  CHECK(close(mkstemp(path)) == 0 && symlink(path, "link") == 0);
  CHECK(realpath("link", path) != NULL);
  CHECK(chmod(dirname(path), 0755) == 0);
  const ssize_t length = readlink("link", path, sizeof path - 1);
  CHECK(length > 0 && unlink("link") == 0);
  path[length] = '\0';
  CREATE_AND_CHMOD(path, 0640);

  CHECK(getcwd(path, sizeof path) != NULL);
  stpcpy(mempcpy(strchr(path, '\0'), "/sub", 4), "-file");
  CREATE_AND_CHMOD(basename(path), 0644);
  CHECK(wcstombs(path, L"wide", sizeof path) == 4);
  CREATE_AND_CHMOD(strfry(path), 0604);

  char text[] = "one:0600 two:0640\nthree:0644\n", *line = NULL, *rest = NULL;
  size_t capacity = 0;
  FILE* input = fmemopen(text, strlen(text), "r");
  CHECK(input != NULL);
  while (getline(&line, &capacity, input) > 0) {
    for (char* word = strtok_r(line, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
      const char* name = strsep(&word, ":");
      CREATE_AND_CHMOD(name, strtoul(word, NULL, 8));
    }
  }
  free(line);

  FILE* output = open_memstream(&line, &capacity);
  for (int i = 0; i < 3; i++) {
    CHECK(fprintf(output, "part%d", i) > 0 && fflush(output) == 0);
    CREATE_AND_CHMOD(line, 0600);
  }
  CHECK(fclose(output) == 0 && asprintf(&rest, "%s.%zu", line, capacity) > 0);
  CREATE_AND_CHMOD(rest, 0600);
  puts("ok");
  return 0;
}
