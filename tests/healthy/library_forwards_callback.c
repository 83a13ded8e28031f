// A library's function, called through a pointer, tail-jumps to a callback of another type.
// Flags: -L. -llibrary_forwards_callback -Wl,-rpath,$ORIGIN
#include "check.h"

struct operations {
  long (*apply)(long (*callback)(long, int), long size);
  long (*notify)(const char* name);
  long (*poll)(int times);
};

struct session {
  long (*on_poll)(long, int, int);
};

struct session* get_session(void);
const struct operations* get_operations(void);
void set_listener(long (*listener)(const char*, int));

static long map(long size, int protection) {
  MAP_AND_TOUCH(size, protection);
  return size;
}

static long listen_to(const char* name, int mode) {
  CREATE_AND_CHMOD(name, mode);
  return mode;
}

// This one is never an argument: it is left in the library's struct.
static long on_poll(long size, int protection, int times) {
  MAP_AND_TOUCH(size, protection);
  return times;
}

// The program has functions of its own for all sites.
static long own_apply(long (*callback)(long, int), long size) { return callback ? size : 0; }
static long own_notify(const char* name) { return *name; }
static long own_poll(int times) { return times; }
static const struct operations kOwn = {own_apply, own_notify, own_poll};

__attribute__((noinline)) static long run(const struct operations* operations,
                                          long (*callback)(long, int)) {
  return operations->apply(callback, 4096) + operations->notify("forwarded") + operations->poll(0);
}

__attribute__((noinline)) static void open_session(void) { get_session()->on_poll = on_poll; }

int main(void) {
  const struct operations* volatile own = &kOwn;
  open_session();
  set_listener(listen_to);
  CHECK(run(own, map) == 4096 + 'f');
  CHECK(run(get_operations(), map) == 4096 + 0640);
  puts("ok");
}
