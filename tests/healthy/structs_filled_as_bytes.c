// Structs that hold arguments are written whole, by code that names none of their fields.
// Each case has a struct to itself, so that what is learnt from one does not help another.
#include <stdint.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "check.h"

#define KEPT __attribute__((noinline))

static int ends[2];

static void send_words(uint64_t word, size_t size) {
  for (size_t i = 0; i < size / sizeof word; i++)
    CHECK(write(ends[1], &word, sizeof word) == sizeof word);
}

struct InPieces {
  const char* first;
  size_t length;
};

static char* volatile cursor;

KEPT static void read_in_pieces(void* to, size_t size) {
  for (cursor = to; size > 0;) {
    const ssize_t count = read(ends[0], cursor, size < 3 ? size : 3);
    CHECK(count > 0);
    cursor += count;
    size -= count;
  }
}

KEPT static void by_a_loop_of_reads(struct InPieces* record) {
  record->length = 1;
  send_words(4096, sizeof *record);
  read_in_pieces(record, sizeof *record);
  MAP_AND_TOUCH(record->length, PROT_READ);
}

struct Scattered {
  const char* second;
  uint64_t count;
  size_t length;
};

KEPT static void by_readv(struct Scattered* record) {
  record->length = 1;
  send_words(8192, sizeof *record);
  const struct iovec part = {record, sizeof *record};
  CHECK(readv(ends[0], &part, 1) == sizeof *record);
  MAP_AND_TOUCH(record->length, PROT_READ);
}

struct Swapped {
  const char* third;
  uint32_t count;
  uint32_t length;
};

KEPT static void by_a_cursor(struct Swapped* record) {
  record->length = __builtin_bswap32(4096);
  uint32_t* volatile word = (uint32_t*)record;
  for (size_t i = 0; i < sizeof *record / sizeof *word; i++) word[i] = __builtin_bswap32(word[i]);
  MAP_AND_TOUCH(record->length, PROT_READ);
}

struct Poked {
  const char* fourth;
  long others[3];
  size_t length;
};

KEPT static void by_one_byte(struct Poked* record) {
  static volatile size_t index = 33, value = 0x20;
  record->length = 1;
  *((unsigned char*)record + index) = value;
  MAP_AND_TOUCH(record->length, PROT_READ);
}

int main(void) {
  void* volatile memory;
  CHECK(pipe(ends) == 0);
  memory = calloc(1, 64);
  by_a_loop_of_reads(memory);
  free(memory);
  memory = calloc(1, 64);
  by_readv(memory);
  free(memory);
  memory = calloc(1, 64);
  by_a_cursor(memory);
  free(memory);
  memory = calloc(1, 64);
  by_one_byte(memory);
  free(memory);
  puts("ok");
  return 0;
}
