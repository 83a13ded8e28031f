// An indirect tail call keeps its frame, unless the program may loop through it.
// RUN: %frontend %s | %instrument | FileCheck %s
int (*volatile finish)(char);
long step(long left);
long (*volatile next)(long) = step;

// CHECK-LABEL: define {{.*}} @step(
// CHECK: = tail call i64 %
// CHECK-NEXT: ret i64
long step(long left) { return left == 0 ? 0 : next(left - 1); }

// CHECK-LABEL: define {{.*}} @once(
// CHECK: notail call i32 %
int once(char c) { return finish(c); }
