// Stops and continues a child, first in nanosleep, then in read. The sleep
// resumes through restart_syscall, and a stopped child must really stay still.
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static void sleep_then_echo(int in, int out) {
  struct timespec nap = {.tv_nsec = 300000000}, start, end;
  char byte = 'r';
  CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
  clock_gettime(CLOCK_MONOTONIC, &start);
  CHECK(write(out, &byte, 1) == 1 && nanosleep(&nap, NULL) == 0);
  clock_gettime(CLOCK_MONOTONIC, &end);
  long long seconds = end.tv_sec - start.tv_sec;
  CHECK(seconds * 1000000000 + end.tv_nsec - start.tv_nsec >= nap.tv_nsec);
  do CHECK(write(out, &byte, 1) == 1);
  while (read(in, &byte, 1) == 1);
  _exit(0);
}

static void stop(pid_t child) {
  int status;
  CHECK(kill(child, SIGSTOP) == 0);
  CHECK(waitpid(child, &status, WUNTRACED) == child);
  CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
}

static void resume(pid_t child) {
  int status;
  CHECK(kill(child, SIGCONT) == 0);
  CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
}

int main(void) {
  int down[2], up[2], status;
  char byte;
  CHECK(pipe(down) == 0 && pipe(up) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  close(child == 0 ? down[1] : up[1]);
  if (child == 0) sleep_then_echo(down[0], up[1]);
  CHECK(read(up[0], &byte, 1) == 1);
  usleep(50000);
  stop(child);
  resume(child);
  CHECK(read(up[0], &byte, 1) == 1);

  stop(child);
  struct pollfd reply = {.fd = up[0], .events = POLLIN};
  CHECK(write(down[1], "x", 1) == 1 && poll(&reply, 1, 150) == 0);
  resume(child);
  CHECK(read(up[0], &byte, 1) == 1 && byte == 'x');
  close(down[1]);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  puts("ok");
  return 0;
}
