// A function that dlsym finds in the C library cannot know the program's structs. So it puts no
// doubt on one that is passed through a pointer which may hold that function.
// RUN: %frontend %s | %describe | %facts | FileCheck %s --implicit-check-not=given
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

struct session { int user; };
typedef int (*handler)(struct session*);

static int (*trim)(size_t);
static handler on_request;

static int serve(struct session* current) { return current->user; }

// CHECK: setuid
int main(int argc, char** argv) {
  trim = (int (*)(size_t))dlsym(RTLD_DEFAULT, "malloc_trim");
  on_request = argc > 1 ? serve : (handler)(intptr_t)argv[0];
  struct session* current = malloc(sizeof *current);
  current->user = argc;
  on_request(current);
  if (trim != NULL) trim(0);
  return setuid(current->user);
}
