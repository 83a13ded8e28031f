// A program for gcc to build and strip. It prints where its data is, waits for a line, and then
// logs through a pointer, protects a file and runs a command.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Only ever called directly.
__attribute__((noipa)) static int Publish(const char* path) { return chmod(path, 0644) + 1; }

static int Log(const char* text) { return puts(text); }

static int (*volatile hook)(const char*) = Log;
static char topic[] = "secret";

int main(int argc, char** argv) {
  printf("%d %p %p\n", getpid(), (void*)&hook, (void*)Log);
  fflush(stdout);
  getchar();
  hook(topic);
  if (argc > 1) Publish(argv[1]);
  return chmod("journal", 0600) != 0 || system("echo done") != 0;
}
