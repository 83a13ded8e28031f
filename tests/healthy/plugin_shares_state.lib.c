// The plugin, which also makes calls while it is being loaded and unloaded.
#define _GNU_SOURCE

#include "check.h"

struct Host {
  size_t length;
  char path[16];
  void (*notify)(struct Host*, mode_t);
};

extern size_t exported_length;
void exported_map(size_t length);

size_t plugin_length = 4096;
static struct Host* host;

__attribute__((constructor, destructor)) static void map_own(void) {
  MAP_AND_TOUCH(plugin_length, PROT_READ);
}

void attach(struct Host* attached) { host = attached; }

void step(void) {
  CREATE_AND_CHMOD(host->path, 0600);
  host->path[0] = 'C';
  host->length += plugin_length;
  exported_length += 4096;
  host->notify(host, 0640);
  exported_map(plugin_length++);
}
