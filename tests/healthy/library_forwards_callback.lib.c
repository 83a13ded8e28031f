#include <sys/mman.h>

struct operations {
  long (*apply)(long (*callback)(long, int), long size);
  long (*notify)(const char* name);
  long (*poll)(int times);
};

struct session {
  long (*on_poll)(long, int, int);
};

static struct session session;

struct session* get_session(void) { return &session; }
static long poll_once(int times) { return session.on_poll(4096, PROT_READ, times); }

static long (*listener)(const char*, int);

static long apply(long (*callback)(long, int), long size) { return callback(size, PROT_READ); }
static long notify(const char* name) { return listener(name, 0640); }

const struct operations* get_operations(void) {
  static const struct operations kOperations = {apply, notify, poll_once};
  return &kOperations;
}

void set_listener(long (*given)(const char*, int)) { listener = given; }
