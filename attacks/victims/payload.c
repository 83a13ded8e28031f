// The command that a row tries to run. It leaves a marker.
#include "victim.h"

int main(void) {
  LeaveMarker();
  return 0;
}
