#include <sys/mman.h>

struct operations {
  long (*apply)(long (*callback)(long, int), long size);
  long (*notify)(const char* name);
};

static long (*listener)(const char*, int);

static long apply(long (*callback)(long, int), long size) { return callback(size, PROT_READ); }
static long notify(const char* name) { return listener(name, 0640); }

const struct operations* get_operations(void) {
  static const struct operations kOperations = {apply, notify};
  return &kOperations;
}

void set_listener(long (*given)(const char*, int)) { listener = given; }
