// Structs that hold arguments are written without naming their fields: by a table of offsets, by
// generic swaps and sorts, through a pipe, and by another process.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"

struct entry {
  const char* path;
  mode_t mode;
  mode_t spare;
};

struct option {
  size_t offset;
  mode_t value;
};

__attribute__((noinline)) static void apply(const struct entry* entry) {
  CREATE_AND_CHMOD(entry->path, entry->mode);
}

__attribute__((noinline)) static void set(void* settings, const struct option* option) {
  *(mode_t*)((char*)settings + option->offset) = option->value;
}

__attribute__((noinline)) static void swap_bytes(void* one, void* other, size_t size) {
  for (char *a = one, *b = other; size-- > 0; a++, b++) {
    const char kept = *a;
    *a = *b;
    *b = kept;
  }
}

__attribute__((noinline)) static void swap_through_buffer(void* one, void* other, size_t size) {
  char kept[64];
  memcpy(kept, one, size);
  memcpy(one, other, size);
  memcpy(other, kept, size);
}

static int by_mode(const void* one, const void* other) {
  return (int)((const struct entry*)one)->mode - (int)((const struct entry*)other)->mode;
}

static void through_pipe(struct entry* entry) {
  int ends[2];
  char bytes[2 * sizeof *entry];
  CHECK(pipe(ends) == 0 && write(ends[1], entry, sizeof *entry) == sizeof *entry);
  CHECK(read(ends[0], bytes, sizeof bytes) == sizeof *entry);
  struct entry received;
  memcpy(&received, bytes, sizeof received);
  apply(&received);
}

static void through_shared_memory(void) {
  struct entry* shared =
      mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(shared != MAP_FAILED);
  *shared = (struct entry){"parent", 0600};
  const pid_t child = fork();
  if (child == 0) {
    shared->path = "child";
    shared->mode = 0640;
    _exit(0);
  }
  CHECK(exit_code_of(child) == 0);
  apply(shared);
  const struct entry copy = *shared;
  apply(&copy);
}

int main(int argc, char** argv) {
  (void)argv;
  char names[] = "one,two,three";
  struct entry* entries = calloc(3, sizeof *entries);
  CHECK(entries != NULL);
  for (int i = 0; i < 3; i++) {
    entries[i].path = strtok(i == 0 ? names : NULL, ",");
    entries[i].mode = 0644 - i;
    apply(&entries[i]);
  }
  static const struct option option = {offsetof(struct entry, mode), 0604};
  set(&entries[1], &option);
  swap_bytes(&entries[0], &entries[1], argc * sizeof *entries);
  swap_through_buffer(&entries[1], &entries[2], argc * sizeof *entries);
  for (int i = 0; i < 3; i++) apply(&entries[i]);

  qsort(entries, 3, sizeof *entries, by_mode);
  entries = realloc(entries, 1 << 20);
  CHECK(entries != NULL);
  memmove(entries + 1, entries, (argc + 2) * sizeof *entries);
  for (int i = 0; i < 4; i++) apply(&entries[i]);
  through_pipe(&entries[3]);
  through_shared_memory();
  puts("ok");
  return 0;
}
