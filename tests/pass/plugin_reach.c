// The facts name the tracked memory that a plugin is handed, and none that it cannot reach.
// RUN: %frontend %s | %describe | %facts | FileCheck %s --implicit-check-not=hidden_id
#include <dlfcn.h>
#include <unistd.h>

static int shown_id, hidden_id;

// CHECK: the variable shown_id
int main(int argc, char** argv) {
  void (*start)(int*) = dlsym(dlopen("plugin.so", RTLD_NOW), "start");
  shown_id = hidden_id = argc;
  start(&shown_id);
  return setreuid(shown_id, hidden_id);
}
