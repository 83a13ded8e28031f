// The paper's Figure 2: a constant, a field behind a global, a local and a caller's parameter.
// RUN: %frontend %s | %instrument | FileCheck %s
#include <sys/mman.h>

struct shm { long id; size_t size; };
static struct shm region;
static struct shm* gshm;

// CHECK-LABEL: define {{.*}} @main(
// CHECK: store ptr @region, ptr @gshm
// CHECK: @ctx_write_mem(
// CHECK: store i64 {{.*}}, ptr %size
// CHECK: @ctx_write_mem({{.*}}, i64 8,
// CHECK: store i64 1, ptr %id
// CHECK-NOT: @ctx_write_mem
// CHECK: @__bastion_stamp(
// CHECK-NEXT: call {{.*}} @bar(
static void* bar(int flags);
int main(int argc, char** argv) {
  gshm = &region;
  gshm->size = argc * 4096UL;
  gshm->id = 1;
  return bar(MAP_ANONYMOUS | argc) == 0;
}

// CHECK-LABEL: define {{.*}} @bar(
// CHECK: @ctx_read_mem({{.*}} @gshm,
// CHECK: @ctx_read_mem({{.*}} %size,
// CHECK: @ctx_bind_const_1(
// CHECK: @ctx_bind_mem_2(
// CHECK: @ctx_bind_const_3({{.*}}, i64 3)
// CHECK: @ctx_bind_mem_4(
// CHECK: @ctx_bind_const_5({{.*}}, i64 4294967295)
// CHECK: @ctx_bind_const_6({{.*}}, i64 0)
// CHECK: @__bastion_stamp(
// CHECK-NEXT: call ptr @mmap(
// CHECK: @__bastion_unstamp(
static void* bar(int flags) {
  int prots = PROT_READ | PROT_WRITE;
  return mmap(0, gshm->size, prots, flags, -1, 0);
}
