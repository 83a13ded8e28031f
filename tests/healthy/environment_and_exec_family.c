// Every member of the exec family runs with an environment that libc and the program both edit,
// after getopt has permuted the arguments and a process title has overwritten the real ones.
#define _GNU_SOURCE
#include <getopt.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static void start(int way, char** words) {
  char* own[] = {"CODE=3", NULL};
  switch (way) {
    case 0:
      execvp(words[0], words);
      break;
    case 1:
      execlp("without-interpreter-line", "script", NULL);
      break;
    case 2:
      execle("/bin/sh", words[0], words[1], words[2], NULL, own);
      break;
    case 3:
      execvpe(words[0], words, environ);
      break;
    case 4:
      fexecve(open("/bin/sh", O_RDONLY), words, environ);
      break;
    case 5:
      execveat(open("/bin", O_PATH), "sh", words, own, 0);
      break;
    default:
      environ = own;
      execv("/bin/sh", words);
  }
  _exit(1);
}

int main(int argc, char** argv) {
  const int script = creat("without-interpreter-line", 0755);
  CHECK(write(script, "exit $CODE\n", 11) == 11 && close(script) == 0);

  static char assignment[] = "CODE=1";
  CHECK(setenv("PATH", "/absent:.:/bin", 1) == 0 && putenv(assignment) == 0);
  CHECK(unsetenv("HOME") == 0 && setenv("ADDED", "1", 1) == 0);
  assignment[5] = '3';
  memset(argv[0], 'x', strlen(argv[0]));
  argv[argc - 1][1] = '\0';
  CREATE_AND_CHMOD(argv[0], 0640);

  char* words[] = {"sh", "exit $CODE", "-c", NULL};
  CHECK(getopt(3, words, "c") == 'c');
  CHECK(getopt(3, words, "c") == -1);
  for (int way = 0; way < 7; way++) {
    const pid_t child = fork();
    if (child == 0) start(way, words);
    CHECK(exit_code_of(child) == 3);
  }

  pid_t child = 0;
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  CHECK(posix_spawn_file_actions_init(&actions) == 0 && posix_spawnattr_init(&attributes) == 0);
  CHECK(posix_spawn_file_actions_addclosefrom_np(&actions, 3) == 0);
  CHECK(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_RESETIDS | POSIX_SPAWN_SETSID) == 0);
  CHECK(posix_spawnp(&child, "sh", &actions, &attributes, words, environ) == 0);
  CHECK(exit_code_of(child) == 3 && unlink("without-interpreter-line") == 0);
  puts("ok");
  return 0;
}
