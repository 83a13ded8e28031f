// Loads fail and succeed; a plugin comes and goes, in a namespace of its own too, and makes calls
// as it does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>

#include "check.h"

static void use(void* plugin) {
  CHECK(plugin != NULL && dlsym(plugin, "missing") == NULL && dlerror() != NULL);
  long (*const parent)(void) = (long (*)(void))dlsym(plugin, "raw_parent");
  CHECK(parent != NULL && parent() == getppid());
  CHECK(dlclose(plugin) == 0);
  MAP_AND_TOUCH(4096, PROT_READ);
}

int main(void) {
  void* frames[8];
  for (int i = 0; i < 3; i++) {
    CHECK(dlopen("./no-such-plugin.so", RTLD_NOW) == NULL && dlopen("/dev/null", RTLD_NOW) == NULL);
    use(dlopen("./libplugin_reloaded.so", i == 0 ? RTLD_LAZY : RTLD_NOW));
    CHECK(backtrace(frames, 8) > 1);
  }
  use(dlmopen(LM_ID_NEWLM, "./libplugin_reloaded.so", RTLD_LAZY));
  puts("ok");
}
