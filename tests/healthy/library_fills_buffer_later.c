// A library writes to the program's buffer after the call that was given it has returned.
// Flags: -L. -llibrary_fills_buffer_later -Wl,-rpath,$ORIGIN
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "check.h"

void bind_columns(char* path, mode_t* mode);
void fetch_row(int row);
void queue_read(const struct iovec* buffer, void (*done)(void));
void run_loop(void);

// As with a database's client library. The program's own stores come between the library's.
static void bound_columns(void) {
  struct {
    char path[16];
    mode_t mode;
  } row;
  bind_columns(row.path, &row.mode);
  for (int i = 0; i < 2; i++) {
    strcpy(row.path, "none");
    row.mode = 0400;
    CREATE_AND_CHMOD(row.path, row.mode);
    fetch_row(i);
    CREATE_AND_CHMOD(row.path, row.mode);
  }
  CHECK(row.mode == 0640);
}

static char loaded[32];

static void on_loaded(void) {
  char copy[sizeof loaded];
  CREATE_AND_CHMOD(loaded, 0600);
  CREATE_AND_CHMOD(strcpy(copy, loaded), 0640);
}

// As with an event loop that reads files in a pool of threads.
static void event_loop(void) {
  queue_read(&(struct iovec){loaded, sizeof loaded}, on_loaded);
  strcpy(loaded, "none");
  run_loop();
  CHECK(strcmp(loaded, "loaded") == 0);
}

static void streams_in_memory(void) {
  char fixed[32];
  FILE* stream = fmemopen(fixed, sizeof fixed, "w");
  strcpy(fixed, "none");
  CHECK(fprintf(stream, "fixed-%d", 1) > 0 && fclose(stream) == 0);
  CREATE_AND_CHMOD(fixed, 0600);

  char* grown;
  size_t size;
  stream = open_memstream(&grown, &size);
  grown = NULL;
  size = 0;
  CHECK(fprintf(stream, "grown-%d", 2) > 0 && fclose(stream) == 0);
  CREATE_AND_CHMOD(grown, 0600 + size);
  free(grown);
}

int main(void) {
  bound_columns();
  event_loop();
  streams_in_memory();
  puts("ok");
  return 0;
}
