// The values rest two copies away from the call.
#include "rest.h"

static char first_path[40], second_path[40];
static mode_t first_mode, second_mode;

static void run(const char* path, mode_t mode) {
  strcpy(first_path, path);
  first_mode = mode;
  rest();
  char* copy = strdup(first_path);
  strcpy(second_path, copy);
  free(copy);
  second_mode = first_mode;
  chmod(second_path, second_mode);
}
