// Settings live in static structs, and are written through addresses that the compiler works out.
#include <getopt.h>
#include <netinet/in.h>
#include <pty.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "check.h"

struct limits {
  long first;
  long second;
};

static struct server {
  int generation;
  int backlog;
  long length;
  struct limits limits;
  struct limits pools[3];
  char path[32];
  int mode;
  union {
    long whole;
    char bytes[8];
  } either;
} server;

// Its initialiser gives it a type of its own in the compiler's eyes.
static struct sparse {
  int flag;
  long length;
  char spare[4096];
} sparse = {.flag = 1};

static struct {
  long length;
  long other;
} nameless;

static struct first {
  long length;
  int rest;
} first;

static struct setting {
  const char* name;
  int is_long;
  union {
    int* as_int;
    long* as_long;
  } place;
} settings[] = {
    {"backlog", 0, {.as_int = &server.backlog}},
    {"length", 1, {.as_long = &server.length}},
    {"limit", 1, {.as_long = &server.limits.first}},
    {"pool", 1, {.as_long = &server.pools[2].second}},
    {"either", 1, {.as_long = &server.either.whole}},
    {"sparse", 1, {.as_long = &sparse.length}},
    {"nameless", 1, {.as_long = &nameless.other}},
};
static char* volatile text = server.path;
static long* volatile kept;

static const struct option kOptions[] = {{"open", no_argument, &server.mode, 0644}, {0}};

__attribute__((noinline)) static void Set(struct setting* setting, long value) {
  if (setting->is_long) {
    *setting->place.as_long = value;
  } else {
    *setting->place.as_int = (int)value;
  }
}

static struct local {
  int padding;
  long length;
} local;

static void SetThroughLocalTable(long value) {
  long* volatile places[] = {&local.length, &local.length};
  *places[value % 2] = value;
}

static struct terminal {
  int master;
  int slave;
} terminal = {-1, -1};

int main(int argc, char** argv) {
  const long page = 4096L * argc;
  strcpy(server.path, "old");
  for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) Set(&settings[i], page);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const sa_family_t automatic = AF_UNIX;
  CHECK(bind(listener, (const struct sockaddr*)&automatic, sizeof automatic) == 0);
  CHECK(listen(listener, server.backlog) == 0);
  MAP_AND_TOUCH(server.length, PROT_READ);
  MAP_AND_TOUCH(server.limits.first, PROT_READ);
  MAP_AND_TOUCH(server.pools[2].second, PROT_READ);
  MAP_AND_TOUCH(server.either.whole, PROT_READ);
  MAP_AND_TOUCH(sparse.length, PROT_READ);
  MAP_AND_TOUCH(nameless.other, PROT_READ);

  kept = &first.length;
  *kept = page;
  MAP_AND_TOUCH(first.length, PROT_READ);
  kept = &nameless.length;
  *kept = page;
  MAP_AND_TOUCH(nameless.length, PROT_READ);
  SetThroughLocalTable(page);
  MAP_AND_TOUCH(local.length, PROT_READ);

  char* words[] = {argv[0], "--open", NULL};
  CHECK(getopt_long(2, words, "", kOptions, NULL) == 0);
  text[0] = 'n';
  CREATE_AND_CHMOD(server.path, server.mode);

  if (openpty(&terminal.master, &terminal.slave, NULL, NULL, NULL) == 0) {
    CHECK(listen(terminal.master, 1) == -1);
  }
  puts("ok");
}
