// Libc calls the program back from a tree walk, a directory scan, a custom stream, the loader's
// list, an option parser and exit, and each callback makes a call with what libc handed it.
#define _GNU_SOURCE
#include <argp.h>
#include <dirent.h>
#include <ftw.h>
#include <link.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static int on_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  return kind == FTW_F && place->level == 2 ? chmod(path, status->st_mode & 0700) : 0;
}

static int on_name(const struct dirent* entry) {
  return strcmp(entry->d_name, "tree") == 0 && chmod(entry->d_name, 0750) == 0;
}

static ssize_t on_write(void* cookie, const char* bytes, size_t size) {
  MAP_AND_TOUCH(size + *(size_t*)cookie, PROT_READ);
  CREATE_AND_CHMOD(strndup(bytes, size), 0640);
  *(size_t*)cookie += size;
  return (ssize_t)size;
}

static int on_object(struct dl_phdr_info* info, size_t size, void* total) {
  MAP_AND_TOUCH(size + info->dlpi_phnum, PROT_READ);
  *(size_t*)total += size;
  return 0;
}

static void on_node(const void* node, VISIT visit, int depth) {
  if (visit == leaf || visit == postorder) CREATE_AND_CHMOD(*(char* const*)node, 0600 + depth);
}

static error_t on_option(int key, char* value, struct argp_state* state) {
  if (key != 'f') return ARGP_ERR_UNKNOWN;
  *(char**)state->input = value;
  return 0;
}

static void on_leaving(int status, void* path) {
  CREATE_AND_CHMOD(path, 0600 + status);
  puts("ok");
}

int main(void) {
  struct dirent** names = NULL;
  CHECK(mkdir("tree", 0700) == 0 && mkdir("tree/inner", 0700) == 0);
  CHECK(close(creat("tree/inner/leaf", 0644)) == 0 && nftw("tree", on_entry, 4, 0) == 0);
  CHECK(scandir(".", &names, on_name, alphasort) == 1 && chmod(names[0]->d_name, 0700) == 0);
  CHECK(remove("tree/inner/leaf") == 0 && remove("tree/inner") == 0 && remove("tree") == 0);

  size_t total = 1;
  FILE* stream = fopencookie(&total, "w", (cookie_io_functions_t){.write = on_write});
  CHECK(fprintf(stream, "cookie-%d", 1) > 0 && fclose(stream) == 0);
  CHECK(dl_iterate_phdr(on_object, &total) == 0);
  MAP_AND_TOUCH(total, PROT_READ);

  void* root = NULL;
  char keys[][4] = {"b", "a", "c"};
  for (int i = 0; i < 3; i++) tsearch(keys[i], &root, (int (*)(const void*, const void*))strcmp);
  twalk(root, on_node);

  static char option[] = "--file=last";
  char *words[] = {"program", option, NULL}, *file = "default";
  const struct argp_option options[] = {{"file", 'f', "FILE"}, {0}};
  CHECK(argp_parse(&(struct argp){options, on_option}, 2, words, 0, NULL, &file) == 0);
  return on_exit(on_leaving, file);
}
