// Changes mmap arguments byte by byte through a char pointer, and through another
// union member. The stores differ in type and width from the loads that follow.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

union options {
  struct {
    int32_t prot, flags;
  } fields;
  uint64_t packed;
};
static size_t length = 4096;
static union options current = {{PROT_NONE, MAP_SHARED | MAP_ANONYMOUS}};
static unsigned char* volatile length_bytes = (unsigned char*)&length;
static union options* volatile options_view = &current;

__attribute__((noinline)) static void set_length(size_t value) {
  const unsigned char* source = (const unsigned char*)&value;
  for (size_t i = 0; i < sizeof value; i++) length_bytes[i] = source[i];
}

__attribute__((noinline)) static char* map(void) {
  char* area = mmap(NULL, length, current.fields.prot, current.fields.flags, -1, 0);
  CHECK(area != MAP_FAILED);
  return area;
}

int main(void) {
  CHECK(munmap(map(), 4096) == 0);
  union options wanted = {{PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS}};
  options_view->packed = wanted.packed;
  for (size_t size = 8192; size <= 1 << 20; size *= 4) {
    set_length(size);
    char* area = map();
    CHECK(length == size && ++*(volatile char*)&area[size - 1] == 1);
    CHECK(munmap(area, size) == 0);
  }
  puts("ok");
  return 0;
}
