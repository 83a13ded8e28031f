// Repeats the calls that make descriptors and mappings, for the gate of --fast.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "scenario.h"

enum { CALLS = 1000, PAGE = 4096 };

static void* idle(void* unused) { return unused; }

// Given a word it starts a thread, so that libc's wrappers take their cancellable path.
static void start_thread_if(const char* word) {
  pthread_t thread;
  if (word == NULL) return;
  CHECK(pthread_create(&thread, NULL, idle, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

// Two paths take turns in one buffer, and each file must get its own lines.
static int opens(char** words) {
  start_thread_if(words[0]);
  char path[16];
  for (int i = 0; i < CALLS; ++i) {
    snprintf(path, sizeof path, "file-%d", i % 2);
    const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    struct stat status;
    CHECK(fstat(fd, &status) == 0 && status.st_size == i / 2);
    CHECK(write(fd, "\n", 1) == 1 && close(fd) == 0);
  }
  return 0;
}

// One path lies at ever new places, as it does in the blocks of a server's requests.
static int opens_from_new_places(char** words) {
  start_thread_if(words[0]);
  for (int i = 0; i < CALLS; ++i) {
    char* path = malloc(32 + i);
    CHECK(path != NULL);
    snprintf(path, 32, "absent-from-%s", "here");
    CHECK(open(path, O_RDONLY) == -1 && errno == ENOENT);
  }
  return 0;
}

static int opens_new_paths(char** words) {
  (void)words;
  char path[32];
  for (int i = 0; i < CALLS; ++i) {
    snprintf(path, sizeof path, "absent-%d", i);
    CHECK(open(path, O_RDONLY) == -1 && errno == ENOENT);
  }
  return 0;
}

static int opens_an_unmapped_path(char** words) {
  (void)words;
  char* path = strcpy(map_page(PROT_READ | PROT_WRITE), "absent");
  for (volatile int i = 0; i < CALLS; ++i) {
    if (i == CALLS / 2) CHECK(munmap(path, PAGE) == 0);
    CHECK(open(path, O_RDONLY) == -1 && errno == (i < CALLS / 2 ? ENOENT : EFAULT));
  }
  return 0;
}

// The last open waits for a writer, and the others find no file.
static int waits_in_open(char** words) {
  char path[16];
  strcpy(path, words[0] != NULL ? words[0] : "fifo");
  for (volatile int i = 0; i <= CALLS; ++i) {
    if (i == CALLS) CHECK(mkfifo("fifo", 0600) == 0 && dprintf(1, "%d\n", getpid()) > 0);
    CHECK((open(path, O_RDONLY) >= 0) == (i == CALLS));
  }
  return 0;
}

// Makes the page at this hexadecimal address writable. It first maps one if there is none.
static int makes_writable(char** words) {
  void* page = (void*)strtoul(words[0], NULL, 16);
  CHECK(mmap(page, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
  return 0;
}

static int connects(char** words) {
  start_thread_if(words[0]);
  struct sockaddr_un address = {AF_UNIX, "socket"};
  CHECK(bind(socket(AF_UNIX, SOCK_DGRAM, 0), (struct sockaddr*)&address, sizeof address) == 0);
  for (int i = 0; i < CALLS; ++i) {
    address.sun_path[0] = i % 2 == 0 ? 's' : 'r';
    const int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK(connect(fd, (struct sockaddr*)&address, sizeof address) == -(i % 2) && close(fd) == 0);
  }
  return 0;
}

static int maps(char** words) {
  start_thread_if(words[0]);
  for (int i = 0; i < CALLS; ++i) {
    const int sharing = i % 2 == 0 ? MAP_PRIVATE : MAP_SHARED;
    const size_t size = (size_t)(64 + (i % 7)) << 20;
    char* block = mmap(NULL, size, PROT_NONE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(block != MAP_FAILED && mprotect(block, PAGE, PROT_READ | PROT_WRITE) == 0);
    CHECK(++block[0] == 1 && munmap(block, size) == 0);
  }
  return 0;
}

// One site asks for memory with and without the right to execute, in turn.
static int maps_code(char** words) {
  (void)words;
  for (volatile int i = 0; i < CALLS; ++i) {
    const int protection = PROT_READ + (PROT_EXEC * (i % 2));
    void* page = map_page(protection);
    CHECK(mprotect(page, PAGE, protection) == 0 && munmap(page, PAGE) == 0);
  }
  return 0;
}

static int loads(char** words) {
  for (char** volatile name = words; *name != NULL; ++name) {
    void* plugin = dlopen(*name, RTLD_NOW);
    CHECK(plugin != NULL);
    ((void (*)(int))dlsym(plugin, "repeat"))(CALLS);
    CHECK(dlclose(plugin) == 0);
  }
  return 0;
}

int main(int argc, char** argv) {
  SCENARIO(opens);
  SCENARIO(opens_from_new_places);
  SCENARIO(opens_new_paths);
  SCENARIO(opens_an_unmapped_path);
  SCENARIO(waits_in_open);
  SCENARIO(makes_writable);
  SCENARIO(connects);
  SCENARIO(maps);
  SCENARIO(maps_code);
  SCENARIO(loads);
  return 2;
}
