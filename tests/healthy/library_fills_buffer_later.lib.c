// A library that keeps what it is given, and writes to it in a later call or from a thread.
#include <pthread.h>
#include <string.h>
#include <sys/types.h>
#include <sys/uio.h>

static char* bound_path;
static mode_t* bound_mode;

void bind_columns(char* path, mode_t* mode) {
  bound_path = path;
  bound_mode = mode;
}

void fetch_row(int row) {
  strcpy(bound_path, row ? "second-row" : "first-row");
  *bound_mode = row ? 0640 : 0604;
}

static struct iovec queued;
static void (*on_done)(void);

void queue_read(const struct iovec* buffer, void (*done)(void)) {
  queued = *buffer;
  on_done = done;
}

static void* fill(void* text) { return strncpy(queued.iov_base, text, queued.iov_len); }

void run_loop(void) {
  pthread_t worker;
  if (pthread_create(&worker, NULL, fill, "loaded") == 0 && pthread_join(worker, NULL) == 0)
    on_done();
}
