// Keeps mmap arguments in pooled structs that are copied by memcpy and by
// assignment. Slots are reused, so one address holds several generations of data.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

struct request {
  size_t length;
  int prot, flags, fd;
  off_t offset;
};
union slot {
  union slot* next;
  struct request request;
};
static union slot pool[3], *free_list;
static volatile size_t request_size = sizeof(struct request);

__attribute__((noinline)) static void release(struct request* request) {
  union slot* slot = (union slot*)request;
  slot->next = free_list;
  free_list = slot;
}

__attribute__((noinline)) static struct request* acquire(void) {
  union slot* slot = free_list;
  CHECK(slot != NULL);
  free_list = slot->next;
  return &slot->request;
}

__attribute__((noinline)) static void serve(struct request* r, size_t pages) {
  char* area = mmap(NULL, r->length, r->prot, r->flags, r->fd, r->offset);
  CHECK(area != MAP_FAILED && r->length == pages * 4096);
  CHECK(++*(volatile char*)&area[r->length - 1] == 1);
  CHECK(munmap(area, r->length) == 0);
  release(r);
}

int main(void) {
  for (int i = 0; i < 3; i++) release(&pool[i].request);
  for (size_t pages = 1; pages <= 8; pages++) {
    struct request *original = acquire(), *copied = acquire();
    original->length = pages * 4096;
    original->prot = PROT_READ | PROT_WRITE;
    original->flags = MAP_ANONYMOUS | (pages % 2 ? MAP_SHARED : MAP_PRIVATE);
    original->fd = -1;
    original->offset = 0;
    memcpy(copied, original, request_size);
    original->length *= 2;
    serve(original, 2 * pages);
    struct request* assigned = acquire();
    CHECK(assigned == original);
    *assigned = *copied;
    serve(assigned, pages);
    serve(copied, pages);
  }
  puts("ok");
  return 0;
}
