// Without the runtime the link fails, rather than giving a program with no protection.
// RUN: %frontend %s | env BASTION_RUNTIME=%t.absent not %instrument 2>&1 | FileCheck %s
// CHECK: bastion: cannot use the runtime: '{{.*}}.absent': No such file or directory
int main(void) { return 0; }
