// A child exits while its parent is in epoll_wait with SIGCHLD ignored. Ignored
// signals still wake a traced process, which would turn the timeout into EINTR.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static pid_t wait_through_child_exit(int poller) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    usleep(50000);
    _exit(0);
  }
  struct epoll_event event;
  CHECK(epoll_wait(poller, &event, 1, 250) == 0);
  return child;
}

int main(void) {
  int poller = epoll_create1(0), status;
  CHECK(poller >= 0);

  CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
  pid_t child = wait_through_child_exit(poller);
  CHECK(waitpid(child, &status, 0) == -1 && errno == ECHILD);

  // The default action also ignores the signal, but leaves a child to reap.
  CHECK(signal(SIGCHLD, SIG_DFL) != SIG_ERR);
  child = wait_through_child_exit(poller);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  puts("ok");
  return 0;
}
