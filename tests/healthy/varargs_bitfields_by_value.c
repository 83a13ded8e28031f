// Arguments travel in every way that the calling convention has: through va_lists, in registers and
// on the stack, in structs passed and returned by value, in bit-fields and as floating point.
#define _GNU_SOURCE
#include <stdarg.h>
#include <string.h>

#include "check.h"

#define OUT_OF_LINE __attribute__((noinline))

struct Small {
  unsigned short pages;
  unsigned protection : 3, spare : 4, mode : 9;
};
struct Large {
  char name[24];
  double pages;
  struct Small small;
};

static void apply(int count, va_list list) {
  while (count-- > 0) {
    const struct Large large = va_arg(list, struct Large);
    const struct Small small = va_arg(list, struct Small);
    MAP_AND_TOUCH((size_t)(large.pages * 4096) + va_arg(list, size_t), small.protection);
    CREATE_AND_CHMOD(large.name, large.small.mode);
    CREATE_AND_CHMOD(va_arg(list, const char*), small.mode);
  }
}

OUT_OF_LINE static void apply_twice(int count, ...) {
  va_list list, copy;
  va_start(list, count);
  va_copy(copy, list);
  apply(count, list);
  apply(count, copy);
  va_end(copy);
  va_end(list);
}

OUT_OF_LINE static struct Small make_small(int pages) {
  struct Small small;  // Each store to a bit-field reads its neighbours, which are not yet set.
  small.protection = PROT_READ;
  small.mode = 0600;
  small.pages = (unsigned short)pages;
  small.mode |= 040;
  return small;
}

OUT_OF_LINE static struct Large make_large(const char* name, int pages) {
  struct Large large = {.pages = pages * 1.5, .small = make_small(pages)};
  strcpy(large.name, name);
  return large;
}

int main(int argc, char** argv) {
  char local[] = "local";
  local[0] = argv[0][0] == '\0' ? 'x' : 'v';
  const struct Large first = make_large("first", argc), second = make_large("second", argc + 1);
  apply_twice(3, first, make_small(1), (size_t)1, "constant", second, second.small, (size_t)argc,
              local, make_large(local, 4), first.small, sizeof first, second.name);
  puts("ok");
  return 0;
}
