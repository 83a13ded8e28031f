// Records that hold arguments are moved by realloc, mremap, memmove, qsort, a byte-swapping sort of
// the program's own and a word-copying loop, at odd alignments too.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

struct __attribute__((packed)) Record {
  char name[11];
  size_t length;
  const char* other_name;
  mode_t mode;
};

static int longer_first(const void* a, const void* b) {
  return (int)((const struct Record*)b)->length - (int)((const struct Record*)a)->length;
}

static void swap_bytes(void* a, void* b, size_t size) {
  for (unsigned char *x = a, *y = b; size-- > 0; x++, y++) {
    *x ^= *y;
    *y ^= *x;
    *x ^= *y;
  }
}

static void copy_words(void* to, const void* from, size_t size) {
  typedef uint64_t __attribute__((may_alias, aligned(1))) Word;
  for (size_t i = 0; i < size / sizeof(Word); i++) ((Word*)to)[i] = ((const Word*)from)[i];
}

static void use(const struct Record* records, size_t count) {
  for (size_t i = 0; i < count; i++) {
    MAP_AND_TOUCH(records[i].length, PROT_READ);
    CREATE_AND_CHMOD(records[i].name, records[i].mode);
    CREATE_AND_CHMOD(records[i].other_name, 0600);
  }
}

int main(void) {
  enum { kCount = 8, kSize = kCount * sizeof(struct Record) };
  struct Record* records = NULL;
  for (size_t i = 0; i < kCount; i++) {
    struct Record* grown = realloc(records, (i + 1) * sizeof *records << (2 * i));
    CHECK(grown != NULL);
    records = grown;
    records[i] = (struct Record){"", 4096 * (i + 1), i % 2 ? "odd" : strdup("even"), 0600 + i};
    snprintf(records[i].name, sizeof records[i].name, "file-%zu", i);
  }
  use(records, kCount);
  qsort(records, kCount, sizeof *records, longer_first);
  use(records, kCount);
  swap_bytes(&records[0], &records[5], sizeof *records);
  memmove(&records[2], &records[1], 4 * sizeof *records);
  use(records, kCount);

  const int rights = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char *here = mmap(NULL, 4096, rights, flags, -1, 0), *there = mmap(NULL, 8192, 0, flags, -1, 0);
  CHECK(here != MAP_FAILED && there != MAP_FAILED);
  copy_words(here + 3, records, kSize);
  CHECK(mremap(here, 4096, 8192, MREMAP_MAYMOVE | MREMAP_FIXED, there) == there);
  use((struct Record*)(there + 3), kCount);
  puts("ok");
  return 0;
}
