// Structs that hold arguments lie in static pools, and runs of their fields are handled as one.
// Each case has a struct to itself, so that what is learnt from one does not help another.
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define KEPT __attribute__((noinline))

struct InWords {
  const char* first;
  size_t extra;
};

static long words[64];
static size_t words_used;

KEPT static void* take_words(size_t size) {
  void* taken = &words[words_used];
  words_used += size / sizeof *words;
  return taken;
}

// Nothing stores the field: it is zero because the pool is.
static void from_a_fresh_pool(void) {
  struct InWords* set = take_words(sizeof *set);
  set->extra = 4096;
  MAP_AND_TOUCH(4096 + set->extra, PROT_READ);
  const struct InWords* fresh = take_words(sizeof *fresh);
  MAP_AND_TOUCH(4096 + fresh->extra, PROT_READ);
}

struct InArena {
  const char* second;
  long others[1];
  size_t extra;
};

static struct {
  size_t used;
  _Alignas(16) char bytes[256];
} arena;

KEPT static void* take_bytes(size_t size) {
  void* taken = arena.bytes + arena.used;
  arena.used += size;
  return taken;
}

static void from_a_pool_that_was_reset(void) {
  struct InArena* before = take_bytes(sizeof *before);
  before->extra = 4096;
  MAP_AND_TOUCH(4096 + before->extra, PROT_READ);
  memset(arena.bytes, 0, sizeof arena.bytes);
  arena.used = 0;
  const struct InArena* after = take_bytes(sizeof *after);
  MAP_AND_TOUCH(4096 + after->extra, PROT_READ);
}

struct Marked {
  const char* third;
  long others[2];
  char begin[0];
  size_t count, extra;
  char end[0];
  size_t last;
};

KEPT static void cleared_between_markers(struct Marked* record) {
  record->extra = 4096;
  memset(record->begin, 0, record->end - record->begin);
  MAP_AND_TOUCH(4096 + record->extra, PROT_READ);
}

struct Sizes {
  const char* fourth;
  long others[3];
  size_t small, medium, large;
};

KEPT static void indexed_like_an_array(struct Sizes* sizes, int which) {
  sizes->large = 1;
  (&sizes->small)[which] = 8192;
  MAP_AND_TOUCH(sizes->large, PROT_READ);
}

int main(int argc, char** argv) {
  (void)argv;
  from_a_fresh_pool();
  from_a_pool_that_was_reset();
  struct Marked* marked = calloc(1, sizeof *marked);
  struct Sizes* sizes = calloc(1, sizeof *sizes);
  CHECK(marked != NULL && sizes != NULL);
  cleared_between_markers(marked);
  indexed_like_an_array(sizes, argc + 1);
  free(marked);
  free(sizes);
  puts("ok");
  return 0;
}
