// A library that passes its callback paths and modes from all over a large frame.
#include <stdio.h>
#include <sys/types.h>

struct entry {
  char path[28];
  mode_t mode;
};

void for_each_entry(void (*visit)(const struct entry*)) {
  struct entry entries[128];
  for (int i = 0; i < 128; i++) {
    snprintf(entries[i].path, sizeof entries[i].path, "entry-%d", i);
    entries[i].mode = 0640 + i % 8;
  }
  for (int i = 0; i < 128; i += 15) visit(&entries[i]);
}
