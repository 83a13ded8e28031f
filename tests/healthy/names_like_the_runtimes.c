// The program's own variables and functions may have names like those of the runtime's.
#include "check.h"

static long bastion_size = 4096;

__attribute__((noinline)) static void ctx_write_mem(int more) {
  if (more != 0) bastion_size += more;
}

int main(int argc, char** argv) {
  (void)argv;
  ctx_write_mem(argc - 1);
  MAP_AND_TOUCH(bastion_size, PROT_READ | PROT_WRITE);
  puts("ok");
}
