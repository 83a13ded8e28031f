// Structs that hold arguments are copied, exchanged and cleared by loops of the program's own.
// Each case has a struct to itself, so that what is learnt from one does not help another.
#include <emmintrin.h>
#include <stdint.h>
#include <stdlib.h>

#include "check.h"

#define KEPT __attribute__((noinline))

typedef uint64_t __attribute__((may_alias)) Word;

// The loops get their ranges as a container would hold them, with no trace of the type.
static void* volatile target, * volatile source;
static volatile size_t range_size;

KEPT static void exchange_bytes(void) {
  char *x = target, *y = source;
  for (size_t left = range_size; left > 0; left--) {
    const char held = *x;
    *x++ = *y;
    *y++ = held;
  }
}

KEPT static void exchange_words(void) {
  Word *x = target, *y = source;
  for (size_t i = 0, count = range_size / sizeof *x; i < count; i++) {
    const Word held = x[i];
    x[i] = y[i];
    y[i] = held;
  }
}

KEPT static void copy_unrolled(void) {
  const char* in = source;
  char* out = target;
  for (size_t left = range_size; left > 0; left -= 4, in += 4, out += 4) {
    out[0] = in[0];
    out[1] = in[1];
    out[2] = in[2];
    out[3] = in[3];
  }
}

KEPT static void copy_vectors(void) {
  const __m128i* in = source;
  __m128i* out = target;
  for (size_t i = 0, count = range_size / sizeof *in; i < count; i++)
    _mm_storeu_si128(out + i, _mm_loadu_si128(in + i));
}

KEPT static void wipe(void) {
  volatile char* at = target;
  for (size_t left = range_size; left > 0; left--) *at++ = 0;
}

// Two of `type`, whose second is to hold the first's length after `move`.
#define MOVE_AND_MAP(type, move)                      \
  do {                                                \
    __typeof__(type)* pair = calloc(2, sizeof *pair); \
    CHECK(pair != NULL);                              \
    pair[0].length = 8192;                            \
    pair[1].length = 4096;                            \
    source = &pair[0];                                \
    target = &pair[1];                                \
    range_size = sizeof *pair;                        \
    move();                                           \
    CHECK(pair[1].length == 8192);                    \
    MAP_AND_TOUCH(pair[1].length, PROT_READ);         \
    free(pair);                                       \
  } while (0)

struct ByBytes {
  const char* first;
  size_t length;
};
struct ByWords {
  const char* second;
  long others[1];
  size_t length;
};
struct Unrolled {
  const char* third;
  long others[3];
  size_t length;
};
struct ByVectors {
  const char* fourth;
  long others[2];
  size_t length;
};
struct Wiped {
  const char* fifth;
  long others[4];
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
  target = wiped;
  range_size = sizeof *wiped;
  wipe();
  MAP_AND_TOUCH(4096 + wiped->extra, PROT_READ);
  free(wiped);
  puts("ok");
  return 0;
}
