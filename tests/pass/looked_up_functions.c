// A function that dlsym finds in the C library puts no doubt on a call that may run the program's
// own function instead.
// RUN: %frontend %s | %describe | %facts | FileCheck %s --implicit-check-not=given
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <unistd.h>

struct session { int user; };
typedef int (*handler)(struct session*, long);

static int (*trim)(size_t);
static handler on_request;
static struct session session;

static int serve(struct session* current, long size) { return current->user + size; }
static int idle(void) { return 0; }

// CHECK: setuid
int main(int argc, char** argv) {
  trim = (int (*)(size_t))dlsym(RTLD_DEFAULT, "malloc_trim");
  on_request = argc > 1 ? serve : (handler)idle;
  session.user = argc;
  on_request(&session, 1 << 18);
  if (trim != NULL) trim(0);
  return setuid(session.user);
}
