// Runs a command. The monitor only starts protected programs, and a test suite is driven by make,
// perl or a shell; the protected programs that those run then get their own policies.
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  execvp(argv[1], argv + 1);
  perror(argv[1]);
  return 127;
}
