// Structs that hold arguments are copied, exchanged and cleared by loops of the program's own.
// Each case has a struct to itself, so that what is learnt from one does not help another.
#include <emmintrin.h>
#include <stdint.h>
#include <stdlib.h>

#include "check.h"

#define KEPT __attribute__((noinline))

typedef uint64_t __attribute__((may_alias)) Word;

// Hides where a pointer came from, as a container does.
static void* volatile hidden;
static void* handle(void* pointer) {
  hidden = pointer;
  return hidden;
}

KEPT static void exchange_bytes(void* a, void* b, size_t size) {
  for (char *x = a, *y = b; size > 0; size--) {
    const char held = *x;
    *x++ = *y;
    *y++ = held;
  }
}

KEPT static void exchange_words(void* a, void* b, size_t size) {
  Word *x = a, *y = b;
  for (size_t i = 0; i < size / sizeof *x; i++) {
    const Word held = x[i];
    x[i] = y[i];
    y[i] = held;
  }
}

KEPT static void copy_unrolled(void* to, const void* from, size_t size) {
  const char* in = from;
  for (char* out = to; size > 0; size -= 4, in += 4, out += 4) {
    out[0] = in[0];
    out[1] = in[1];
    out[2] = in[2];
    out[3] = in[3];
  }
}

KEPT static void copy_vectors(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size / sizeof(__m128i); i++)
    _mm_storeu_si128((__m128i*)to + i, _mm_loadu_si128((const __m128i*)from + i));
}

KEPT static void wipe(void* memory, size_t size) {
  for (volatile char* at = memory; size > 0; size--) *at++ = 0;
}

static volatile size_t no_more;

// Two of `type`, whose second is to hold the first's length after `move`.
#define MOVE_AND_MAP(type, move)                                      \
  do {                                                                \
    __typeof__(type)* pair = calloc(2, sizeof *pair);                 \
    CHECK(pair != NULL);                                              \
    pair[0].length = 8192;                                            \
    pair[1].length = 4096;                                            \
    move(handle(&pair[1]), handle(&pair[0]), sizeof *pair + no_more); \
    CHECK(pair[1].length == 8192);                                    \
    MAP_AND_TOUCH(((type*)handle(&pair[1]))->length, PROT_READ);      \
    free(pair);                                                       \
  } while (0)

struct ByBytes {
  const char* first;
  size_t length;
};
struct ByWords {
  const char* second[2];
  size_t length;
};
struct Unrolled {
  const char* third[4];
  size_t length;
};
struct ByVectors {
  const char* fourth[3];
  size_t length;
};
struct Wiped {
  const char* fifth[5];
  size_t extra;
};

int main(void) {
  MOVE_AND_MAP(struct ByBytes, exchange_bytes);
  MOVE_AND_MAP(struct ByWords, exchange_words);
  MOVE_AND_MAP(struct Unrolled, copy_unrolled);
  MOVE_AND_MAP(struct ByVectors, copy_vectors);

  struct Wiped* wiped = malloc(sizeof *wiped);
  CHECK(wiped != NULL);
  wiped->extra = 4096;
  wipe(handle(wiped), sizeof *wiped + no_more);
  MAP_AND_TOUCH(4096 + ((struct Wiped*)handle(wiped))->extra, PROT_READ);
  free(wiped);
  puts("ok");
  return 0;
}
