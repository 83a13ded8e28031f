// The half that gcc compiles.
#include <stddef.h>
#include <sys/mman.h>
#include <sys/types.h>

extern size_t named_length;
extern char named_path[16];
void called_by_name(const char* path, mode_t mode);

static size_t* remembered_length;
static void (*remembered_callback)(size_t);

void foreign_remember(size_t* length, void (*callback)(size_t)) {
  remembered_length = length;
  remembered_callback = callback;
}

int foreign_run(int protection) {
  *remembered_length *= 3;
  named_length += 4096;
  named_path[0]++;
  remembered_callback(named_length);
  called_by_name("from-gcc", 0644);
  return mprotect(NULL, 0, protection);
}
