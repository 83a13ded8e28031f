// What the programs in this folder share. Each defines run(), which puts a path and a mode away,
// calls rest(), and then passes them to chmod.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

struct job {
  int id;
  char path[40];
  mode_t mode;
};

NOINLINE static void run(const char* path, mode_t mode);

static int pauses;

// Sends the process id, and waits for the end of the standard input. It calls nothing that saves
// registers, since those would be resting places too.
NOINLINE static void rest(void) {
  static pid_t message;
  if (!pauses) return;
  message = getpid();
  syscall(SYS_write, 1, &message, sizeof message);
  syscall(SYS_read, 0, &message, 1);
}

// The values and the command line are those of a generated program (tests/generator). The mode is
// computed, so that it cannot be checked against a list of constants.
int main(int argc, char** argv) {  // NOLINT(misc-definitions-in-headers)
  run("no-such-file", 0400);
  pauses = strcmp(argv[1], "-1") != 0;
  run("wanted", 0100640 + argc - 4);
  return 0;
}
