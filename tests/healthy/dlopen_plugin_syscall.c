// Loads a plugin that creates a listening socket. The program itself never uses
// socket, bind, listen or chmod, so its own code does not show they are needed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

int main(void) {
  void* plugin = dlopen("./libdlopen_plugin_syscall.so", RTLD_LAZY);
  CHECK(plugin != NULL);
  int (*open_listener)(const char*, mode_t) = dlsym(plugin, "open_listener");
  CHECK(open_listener != NULL);

  int fd = open_listener("control.sock", 0600);
  struct stat info;
  CHECK(fd >= 0 && stat("control.sock", &info) == 0);
  CHECK(S_ISSOCK(info.st_mode) && (info.st_mode & 0777) == 0600);
  CHECK(close(fd) == 0 && unlink("control.sock") == 0);
  CHECK(dlclose(plugin) == 0);
  puts("ok");
  return 0;
}
