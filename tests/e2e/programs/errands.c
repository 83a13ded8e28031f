// Runs the errands on its command line, each a word and an operand, and prints how each went.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define ERRAND __attribute__((noinline, disable_tail_calls)) static int

enum { kNobody = 65534, kRaces = 600 };

static int held = -1;
static char racing_path[64];

static int Show(int fd) {
  char text[16] = {0};
  if (fd < 0) return fd;
  if (read(fd, text, sizeof text - 1) > 0) printf("%s ", text);
  return close(fd);
}

ERRAND Read(const char* path) { return Show(open(path, O_RDONLY)); }
ERRAND ReadRaw(const char* path) { return Show((int)syscall(SYS_open, path, O_RDONLY)); }
ERRAND ReadAt(const char* path) { return Show(openat(held, path, O_RDONLY)); }
ERRAND ReadLink(const char* path) { return Show(open(path, O_RDONLY | O_NOFOLLOW)); }
ERRAND Create(const char* path) { return Show(creat(path, 0640)); }
ERRAND Hold(const char* path) { return held = open(path, O_RDONLY); }
ERRAND HoldOther(const char* path) { return held = open(path, O_RDONLY | O_NOCTTY); }
ERRAND Duplicate(const char* number) { return held = dup2(held, atoi(number)); }
ERRAND Close(const char* number) { return close(*number ? atoi(number) : held); }
ERRAND ChmodHeld(const char* mode) { return fchmod(held, strtol(mode, NULL, 8)); }
ERRAND Chmod(const char* path) { return chmod(path, 0604); }
ERRAND ChmodFixed(const char* unused) { return chmod("public/page", 0604) + !unused; }
ERRAND ChmodLink(const char* path) { return lchmod(path, 0604); }
ERRAND Enter(const char* path) { return chdir(path); }
ERRAND Confine(const char* path) { return chroot(path) | chdir("/"); }
ERRAND MakeFolder(const char* path) { return mkdir(path, 0700); }
ERRAND Hide(const char* unused) { return prctl(PR_SET_DUMPABLE, 0) + !unused; }
ERRAND Exec(const char* path) { return execl(path, path, "started", NULL); }

ERRAND Drop(const char* unused) {
  return setgroups(0, NULL) | setgid(kNobody) | setuid(kNobody) | !unused;
}

ERRAND Map(const char* protection) {
  return -(mmap(NULL, 1, atoi(protection), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

ERRAND Spawn(const char* path) {
  pid_t child = 0;
  char* const arguments[] = {(char*)path, "started", NULL};
  errno = posix_spawn(&child, path, NULL, NULL, arguments, environ);
  return errno != 0 ? -1 : waitpid(child, NULL, 0);
}

// "HOST PORT", or the path of a local socket.
ERRAND Bind(const char* text) {
  char host[64];
  unsigned short port = 0;
  struct sockaddr_un local = {AF_UNIX};
  struct sockaddr_in inet = {AF_INET};
  if (sscanf(text, "%63s %hu", host, &port) != 2) {
    snprintf(local.sun_path, sizeof local.sun_path, "%s", text);
    return bind(socket(AF_UNIX, SOCK_DGRAM, 0), (struct sockaddr*)&local, sizeof local);
  }
  inet.sin_port = htons(port);
  inet_pton(AF_INET, host, &inet.sin_addr);
  return bind(socket(AF_INET, SOCK_DGRAM, 0), (struct sockaddr*)&inet, sizeof inet);
}

// Makes one name lead now to an allowed file, and now to the secret. It sleeps, since a thread that
// spins would hold up every stop on a busy machine.
static void* Switch(void* in_memory) {
  for (int turn = 0;; turn = !turn) {
    if (in_memory != NULL) {
      strcpy(racing_path, turn ? "public/box/file" : "./private//file");
    } else {
      renameat2(AT_FDCWD, "public/box", AT_FDCWD, "public/trap", RENAME_EXCHANGE);
    }
    usleep(1);
  }
}

// Prints how often it read the secret.
ERRAND Race(const char* how) {
  pthread_t thread;
  int leaks = 0;
  strcpy(racing_path, "public/box/file");
  pthread_create(&thread, NULL, Switch, strcmp(how, "memory") == 0 ? &thread : NULL);
  // Unguarded it goes on until it has won, so that the control cannot fail on a busy machine.
  for (int i = 0; i < kRaces || (getenv("UNTIL_WON") != NULL && leaks == 0); ++i) {
    char first = 0;
    const int fd = open(racing_path, O_RDONLY);
    leaks += read(fd, &first, 1) == 1 && first == 's';
    close(fd);
    chmod(racing_path, 0604);
  }
  printf("%d ", leaks);
  return 0;
}

#define NAMED(errand) {#errand, errand}
static const struct {
  const char* name;
  int (*run)(const char*);
} kErrands[] = {NAMED(Read),       NAMED(ReadRaw),   NAMED(ReadAt),    NAMED(ReadLink),
                NAMED(Create),     NAMED(Hold),      NAMED(HoldOther), NAMED(Duplicate),
                NAMED(Close),      NAMED(ChmodHeld), NAMED(Chmod),     NAMED(ChmodFixed),
                NAMED(ChmodLink),  NAMED(Enter),     NAMED(Confine),   NAMED(Hide),
                NAMED(MakeFolder), NAMED(Exec),      NAMED(Drop),      NAMED(Map),
                NAMED(Spawn),      NAMED(Bind),      NAMED(Race)};

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IONBF, 0);
  for (int i = 1; i + 1 < argc; i += 2) {
    for (size_t j = 0; j < sizeof kErrands / sizeof *kErrands; ++j) {
      if (strcmp(argv[i], kErrands[j].name) != 0) continue;
      printf("%s\n", kErrands[j].run(argv[i + 1]) < 0 ? strerrorname_np(errno) : "ok");
    }
  }
  return 0;
}
