// A plugin and its host each write what the other passes to the kernel: exported variables, a
// struct that the plugin keeps, and its own data, which every reload resets.
// Flags: -rdynamic
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "check.h"

struct Host {
  size_t length;
  char path[16];
  void (*notify)(struct Host*, mode_t);
};

size_t exported_length = 4096;
void exported_map(size_t length) { MAP_AND_TOUCH(length, PROT_READ); }

static void notify(struct Host* host, mode_t mode) { CREATE_AND_CHMOD(host->path, mode); }

int main(void) {
  exported_map(4096);
  for (int round = 0; round < 3; round++) {
    void* plugin = dlopen("./libplugin_shares_state.so", round == 1 ? RTLD_NOW : RTLD_LAZY);
    CHECK(plugin != NULL);
    void (*attach)(struct Host*) = NULL, (*step)(void) = dlsym(plugin, "step");
    *(void**)&attach = dlsym(plugin, "attach");
    size_t* plugin_length = dlsym(plugin, "plugin_length");
    CHECK(attach != NULL && step != NULL && plugin_length != NULL && *plugin_length == 4096);

    struct Host host = {4096, "host", notify};
    attach(&host);
    strcpy(host.path, "changed");
    *plugin_length = 16384;
    step();
    MAP_AND_TOUCH(host.length + exported_length, PROT_READ);
    CHECK(dlclose(plugin) == 0);
  }
  puts("ok");
  return 0;
}
