// Makes 200 MB of 1 KB strings, frees them, and has malloc give the memory back. It prints its
// resident KiB while it holds them, and again at the end.
//
// Usage: freed_strings [INDEX]
// The string at INDEX is run as a command. The benchmark gives none: that any of them could be run
// is what makes a protected build keep shadow copies of them all.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STRINGS = 200 * 1000, STRING_SIZE = 1000 };

static void PrintResidentKib(void) {
  char line[256];
  FILE* status = fopen("/proc/self/status", "r");
  if (status == NULL) exit(1);
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, "VmRSS:", 6) == 0) printf("%ld\n", strtol(line + 6, NULL, 10));
  }
  fclose(status);
}

int main(int argc, char** argv) {
  char** strings = (char**)calloc(STRINGS, sizeof *strings);
  if (strings == NULL) return 1;
  for (int i = 0; i < STRINGS; ++i) {
    strings[i] = malloc(STRING_SIZE);
    if (strings[i] == NULL) exit(1);
    snprintf(strings[i], STRING_SIZE, "/nonexistent/%0*d", STRING_SIZE - 14, i);
  }
  if (argc > 1) execv(strings[strtoul(argv[1], NULL, 10) % STRINGS], argv);
  PrintResidentKib();

  for (int i = 0; i < STRINGS; ++i) free(strings[i]);
  free((void*)strings);
  malloc_trim(0);
  PrintResidentKib();
  return 0;
}
