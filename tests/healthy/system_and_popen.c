// Runs shell commands with system and popen. The program never names fork or
// execve, and the shell's children use syscalls that the program does not.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int main(void) {
  int status = system("exit 7");
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);

  FILE* sink = popen("cat > note && chmod 640 note", "w");
  CHECK(sink != NULL && fputs("hello\n", sink) >= 0);
  CHECK(pclose(sink) == 0);
  struct stat info;
  CHECK(stat("note", &info) == 0 && (info.st_mode & 0777) == 0640);

  char line[32];
  FILE* source = popen("cat note | tr a-z A-Z", "r");
  CHECK(source != NULL && fgets(line, sizeof line, source) != NULL);
  CHECK(pclose(source) == 0 && strcmp(line, "HELLO\n") == 0);

  CHECK(system("rm note") == 0 && access("note", F_OK) == -1);
  puts("ok");
  return 0;
}
