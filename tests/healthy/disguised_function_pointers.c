// Function pointers reach their call through void*, a generic function type, a union, memcpy, an
// encoded integer and a pipe. Some are called with a type that only the ABI makes compatible.
// Flags: -Wno-deprecated-non-prototype
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>

#include "check.h"

struct Job {
  size_t length;
};

static void by_void_pointer(struct Job* job) { MAP_AND_TOUCH(job->length, PROT_READ); }
static void by_generic_type(const struct Job* job) { MAP_AND_TOUCH(job->length + 1, PROT_READ); }
static int by_union(size_t* length) { return madvise(NULL, 0, 0) + mprotect(NULL, *length * 0, 0); }
static void by_memcpy(long* length) { MAP_AND_TOUCH((size_t)*length + 3, PROT_READ); }
static void by_integer(unsigned long* length) { MAP_AND_TOUCH(*length + 4, PROT_READ); }
static void by_pipe(void* job) { MAP_AND_TOUCH(((struct Job*)job)->length + 5, PROT_READ); }
static void by_pointer_cast(char* job) { MAP_AND_TOUCH(*(size_t*)job + 6, PROT_READ); }
static long without_prototype(int pages) { return mprotect(NULL, 0, pages); }

typedef void (*Handler)(void*);
static Handler volatile handlers[8];
static volatile uintptr_t cookie = 0x5a5a5a5a;

int main(void) {
  void* volatile plain = (void*)by_void_pointer;
  handlers[0] = (Handler)plain;
  void (*volatile generic)(void) = (void (*)(void))by_generic_type;
  handlers[1] = (Handler)generic;

  volatile union {
    int (*in)(size_t*);
    Handler out;
  } pun = {.in = by_union};
  handlers[2] = pun.out;

  void (*source)(long*) = by_memcpy;
  Handler copy = NULL;
  memcpy(&copy, &source, sizeof copy);
  handlers[3] = copy;
  const volatile uintptr_t encoded = (uintptr_t)by_integer ^ cookie;
  handlers[4] = (Handler)(encoded ^ cookie);

  int ends[2];
  copy = by_pipe;
  CHECK(pipe(ends) == 0 && write(ends[1], &copy, sizeof copy) == sizeof copy);
  CHECK(read(ends[0], (void*)&handlers[5], sizeof copy) == sizeof copy);
  *(void (*volatile*)(char*))&handlers[6] = by_pointer_cast;

  struct Job job = {4096};
  for (int i = 0; handlers[i] != NULL; i++) handlers[i](&job);
  long (*volatile old_style)() = without_prototype;
  CHECK(old_style(PROT_READ) == 0);
  puts("ok");
  return 0;
}
