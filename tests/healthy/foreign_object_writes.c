// An object from another compiler writes this program's variables, by name and through a pointer
// that it has kept, and calls its functions, by name and through a pointer.
#define _GNU_SOURCE

#include "check.h"

size_t named_length = 4096;
char named_path[16] = "original";

void foreign_remember(size_t* length, void (*callback)(size_t));
int foreign_run(int protection);

static void callback(size_t length) { MAP_AND_TOUCH(length, PROT_READ); }
void called_by_name(const char* path, mode_t mode) { CREATE_AND_CHMOD(path, mode); }

int main(void) {
  size_t kept = 0;
  foreign_remember(&kept, callback);
  called_by_name("constant", 0600);
  for (int round = 0; round < 2; round++) {
    kept = 4096;
    CHECK(foreign_run(PROT_READ) == 0 && kept == 12288);
    MAP_AND_TOUCH(kept + named_length, PROT_READ);
    CREATE_AND_CHMOD(named_path, 0640);
  }
  puts("ok");
  return 0;
}
