// A slab allocator erases each block that it hands out, also where no pool is ever reset.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

static char slab[4096];
static unsigned slot;
void keep(const char* text);

// CHECK-LABEL: define {{.*}} @slab_alloc(
// CHECK-NOT: ret ptr
// CHECK: @__bastion_forget(
// CHECK: ret ptr
static void* slab_alloc(size_t size) { return (void*)((uintptr_t)slab + (slot++ % 8) * size); }

int main(int argc, char** argv) {
  char* path = slab_alloc(64);
  strcpy(path, argv[0]);
  keep(path);
  return chmod(path, 0600);
}
