// A function may be called through its own source type and those that it is cast to, and no other.
// RUN: %frontend %s | %instrument | FileCheck %s --implicit-check-not='"kcfi"'
struct a;
struct b;
static void takes_a(struct a* a) {}
static void takes_b(struct b* b) {}
static void cast_to_a(long* other) {}
void (*volatile on_a[])(struct a*) = {takes_a, (void (*)(struct a*))cast_to_a};
void (*volatile on_b)(struct b*) = takes_b;

// CHECK-DAG: define internal void @takes_a({{.*}} #[[A:[0-9]+]]
// CHECK-DAG: define internal void @takes_b({{.*}} #[[B:[0-9]+]]
// CHECK-DAG: define internal void @cast_to_a({{.*}} #[[CAST:[0-9]+]]
// CHECK-DAG: notail call void %{{.*}} #[[SITE:[0-9]+]]
// CHECK-DAG: attributes #[[SITE]] = { {{.*}}"bastion-type"="[[TYPE:[0-9]+]]"
// CHECK-DAG: attributes #[[A]] = { {{.*}}"bastion-types"="[[TYPE]],"
// CHECK-DAG: attributes #[[CAST]] = { {{.*}}"bastion-types"="{{([0-9]+,)?}}[[TYPE]],
// CHECK-DAG: attributes #[[B]] = { {{.*}}"bastion-types"="{{[0-9]+}},"
void dispatch(int which) { on_a[which](0); }
