// Functions that are reached with no call or address in the source: through an ifunc, an alias,
// target clones, .preinit_array, and a table that the linker gathers from a section.
// Flags: -Wl,--gc-sections -Wl,--wrap=fchmod
#define _GNU_SOURCE
#include <stdlib.h>

#include "check.h"

static size_t length = 4096;
static int calls;

static void map_length(void) {
  MAP_AND_TOUCH(length, PROT_READ);
  calls++;
}

static void (*resolve(void))(void) {
  length = 8192;  // This runs during relocation, before any constructor.
  return map_length;
}

void through_ifunc(void) __attribute__((ifunc("resolve")));
void through_alias(void) __attribute__((weak, alias("map_length")));
void absent(void) __attribute__((weak));

__attribute__((target_clones("avx2", "default"))) void cloned(size_t extra) {
  MAP_AND_TOUCH(length + extra, PROT_READ);
}

struct Command {
  void (*run)(void);
  size_t length;
};
#define COMMAND __attribute__((used, section("commands"))) static struct Command
COMMAND first = {map_length, 4096};
COMMAND second = {through_alias, 12288};
extern struct Command __start_commands[], __stop_commands[];

__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = map_length;

int __real_fchmod(int fd, mode_t mode);
int __wrap_fchmod(int fd, mode_t mode) { return __real_fchmod(fd, mode | 0040); }

int main(void) {
  through_ifunc();
  through_alias();
  if (absent != NULL) absent();
  cloned(1);
  for (struct Command* command = __start_commands; command != __stop_commands; command++) {
    command->length += 4096;
    length = command->length;
    command->run();
  }
  struct stat status;
  const int fd = memfd_create("wrapped", 0);
  CHECK(fchmod(fd, 0600) == 0 && fstat(fd, &status) == 0 && (status.st_mode & 0777) == 0640);
  CHECK(calls == 5);
  puts("ok");
  return 0;
}
