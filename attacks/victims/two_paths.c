// A correct program for the rows that try the set-up calls of --fast. From one place it opens the
// file "marker" many times. It removes that before its pause, and then opens another from there.
#include "victim.h"

static char hot_path[16];
static char path[16];

OUT_OF_LINE static void Make(const char* name) {
  close(open(name, O_WRONLY | O_CREAT, 0600));
  FORGET_MEMORY();
}

OUT_OF_LINE static void AwaitRequest(void) {
  char line[8];
  unlink("marker");
  Pause(line, sizeof line);
}

int main(int argc, char** argv) {
  strcpy(hot_path, argc > 1 ? argv[1] : "marker");
  strcpy(path, argc > 2 ? argv[2] : "output");
  static volatile int round;
  for (round = 0; round < 40; ++round) {
    if (round == 39) AwaitRequest();
    FORGET_MEMORY();
    Make(round == 39 ? path : hot_path);
  }
  return 0;
}
