// A library keeps the addresses of fields in static structs, one of which has no name.
#include <stdlib.h>

#include "check.h"

// The stream writes both fields long after it was given them. The first has the struct's address.
#define MAP_WHAT_A_STREAM_COUNTS(log)                                           \
  do {                                                                          \
    FILE* stream = open_memstream(&(log).text, &(log).size);                    \
    CHECK(stream != NULL && fputs("text", stream) >= 0 && fclose(stream) == 0); \
    MAP_AND_TOUCH(4096 + (log).size, PROT_READ);                                \
    free((log).text);                                                           \
  } while (0)

static struct Log {
  size_t size;
  char* text;
  short fifth;
} named_log;

static struct {
  size_t size;
  char* text;
  char sixth[3];
} unnamed_log;

int main(void) {
  MAP_WHAT_A_STREAM_COUNTS(named_log);
  MAP_WHAT_A_STREAM_COUNTS(unnamed_log);
  puts("ok");
  return 0;
}
