// Makes one call again and again, until the monitor knows its verdict or has handed the process to
// a helper thread, and then does something else.
//
// Usage: busy SCENARIO [crowded]. With the second word, another process keeps the monitor busy too.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "overwrite.h"

enum { CALLS = 1000 };

char path[16];
long mode;
static int is_crowded;
static int first_tracer;
static void* other_return;

static int tracer(void) {
  char status[4096] = "";
  const int file = open("/proc/self/status", O_RDONLY);
  CHECK(read(file, status, sizeof status - 1) > 0 && close(file) == 0);
  return atoi(strstr(status, "TracerPid:") + strlen("TracerPid:"));
}

__attribute__((noinline)) static void publish(void (*before)(void** return_slot)) {
  if (before != NULL) before((void**)__builtin_frame_address(0) + 1);
  CHECK(chmod(path, mode) == 0);
}

// The last call comes from the same stack as the others, and `before` runs just before it.
__attribute__((noinline)) static void* repeat(void (*before)(void**)) {
  for (volatile int left = CALLS; left > 0; --left) {
    if (left == 2 && is_crowded && first_tracer != 0 && tracer() == first_tracer) left = CALLS;
    publish(left == 1 ? before : NULL);
  }
  return NULL;
}

static void overwrite(void** return_slot) {
  (void)return_slot;
  overwrite_if_asked();
}

static int overwrites(char** words) { return repeat(overwrite) != words[is_crowded]; }

__attribute__((noinline)) static void note_return(void) {
  other_return = __builtin_return_address(0);
}

__attribute__((noinline)) static void elsewhere(void) {
  static volatile int visits;
  note_return();
  if (visits++ != 0) _exit(write(STDOUT_FILENO, "diverted", 8) != 8);
}

static void forge(void** return_slot) { *(void* volatile*)return_slot = other_return; }

static int forges_a_return(char** words) {
  elsewhere();
  return repeat(forge) != words[is_crowded];
}

// Each of these needs the main tracing thread again.
static int forks_and_loads(char** words) {
  for (int i = 0; i < 3; ++i) {
    repeat(NULL);
    const pid_t child = fork();
    if (child == 0) _exit(chmod(path, mode) + 7);
    CHECK(status_of(child) == 7);
  }
  repeat(NULL);
  CHECK(dlopen("libm.so.6", RTLD_NOW) != NULL);
  repeat(NULL);
  execl("/proc/self/exe", "busy", "overwrites", words[is_crowded], NULL);
  return 1;
}

static void* in_thread(void* unused) {
  struct rusage before;
  struct rusage after;
  getrusage(RUSAGE_THREAD, &before);
  for (int i = 0; i < CALLS; ++i) publish(NULL);
  getrusage(RUSAGE_THREAD, &after);
  printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw);  // Each stop is one of those.
  return unused;
}

static int starts_a_thread(char** words) {
  repeat(NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, in_thread, words) == 0);
  return pthread_join(thread, NULL);
}

static volatile sig_atomic_t signals;
static void count_signal(int signal) { signals += signal == SIGALRM; }

static void start_signals(void) {
  const struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
  const struct itimerval often = {{0, 2000}, {0, 2000}};
  CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

static int takes_signals(char** words) {
  start_signals();
  while (signals < 100) repeat(NULL);
  sigset_t blocked;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
  return !sigisemptyset(&blocked) || words[is_crowded] != NULL;
}

static void* open_other_end(void* unused) {
  sigset_t all;
  CHECK(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  while (signals < 20) usleep(1000);
  CHECK(open("pipe", O_WRONLY) >= 0);
  return unused;
}

// The kernel restarts the call after each signal, with the registers that the thread then has.
static int restarts_an_open(char** words) {
  pthread_t thread;
  CHECK(mkfifo(strcpy(path, "pipe"), 0600) == 0);
  CHECK(pthread_create(&thread, NULL, open_other_end, words) == 0);
  start_signals();
  return open(path, O_RDONLY) < 0;
}

// Calls again for each line of input, and answers with the errno.
static int obeys(char** words) {
  const int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
  char byte = 0;
  do {
    int result = 0;
    for (volatile int left = CALLS; left > 0 && result == 0; --left) {
      if (left == 1 && is_crowded && tracer() == first_tracer) left = CALLS;
      result = chmod(path, mode) == 0 ? 0 : errno;
    }
    dprintf(STDOUT_FILENO, "%d %d\n", getpid(), result);
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
  } while (read(STDIN_FILENO, &byte, 1) == 1);
  return words[is_crowded] != NULL;
}

static void start_crowd(void) {
  const pid_t parent = getpid();
  if (fork() != 0) return;
  while (getppid() == parent) fchmod(-1, 0);
  _exit(0);
}

int main(int argc, char** argv) {
  strcpy(path, argc < 9 ? "marker" : argv[0]);
  mode = argc < 9 ? 0640 : atol(argv[0]);
  first_tracer = tracer();
  is_crowded = argc > 2;
  if (is_crowded) start_crowd();
  SCENARIO(overwrites);
  SCENARIO(forges_a_return);
  SCENARIO(forks_and_loads);
  SCENARIO(starts_a_thread);
  SCENARIO(takes_signals);
  SCENARIO(restarts_an_open);
  SCENARIO(obeys);
  return 2;
}
