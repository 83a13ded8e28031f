// The mode rests as text, which is parsed afterwards. The path has a buffer of its own, so that
// no check of the path covers that text.
#include "rest.h"

static void run(const char* path, mode_t mode) {
  char line[40], name[40];
  snprintf(line, sizeof line, "%o:x", mode);
  strcpy(name, path);
  rest();
  chmod(name, strtoul(line, NULL, 8));
}
