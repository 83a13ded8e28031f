// A program that has setjmp and measures its own stack looks like one that copies stacks. Its
// ordinary copies must still leave no entries in memory that is later used for something else.
#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "check.h"

#define NOINLINE __attribute__((noinline))

enum { SIZE = 512 };

struct key {
  uint16_t block;
  uint16_t line;
};

static char* stack_base;
static jmp_buf recovery;

// A pointer that has been through here has so many targets that the analysis stops listing them.
#define FOUR(x) x, x, x, x
static void* volatile pointers[] = {FOUR(FOUR(FOUR(FOUR((char[1]){0}))))};
static void* untraced(void* pointer) {
  pointers[0] = pointer;
  return pointers[0];
}

NOINLINE static void copy(void* target, const void* source, size_t size) {
  memmove(target, source, size);
}

NOINLINE static void fill_line(char* text) {
  char line[4 * SIZE];
  for (size_t i = 0; i < sizeof line; i++) copy(untraced(line + i), untraced(text), *text != 0);
  CHECK(stack_base - (char*)__builtin_frame_address(0) < 1 << 20);
}

NOINLINE static void store_keys(int first) {
  struct key keys[SIZE / sizeof(struct key)];
  for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) keys[i] = (struct key){first + i, i};
  char stored[SIZE];
  copy(untraced(stored), untraced(keys), sizeof keys - first);
  CHECK(stored[0] == first);
}

int main(int argc, char** argv) {
  stack_base = __builtin_frame_address(0);
  if (setjmp(recovery)) return 1;
  CHECK(accept(-1, NULL, NULL) < 0);  // What came before is a server's start-up.
  fill_line(argv[0]);
  store_keys(argc);
  char path[] = "file-?";
  copy(path + strlen("file-"), untraced(strchr(argv[0], 0) - 1), argc);
  CREATE_AND_CHMOD(path, 0600);
  puts("ok");
  return 0;
}
