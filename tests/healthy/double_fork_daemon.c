// Daemonises with two forks and reports back through a pipe. The daemon is an
// orphan in a new session with every inherited descriptor but one closed.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { REPORT_FD = 3 };

static void serve(pid_t parent, int report) {
  while (getppid() == parent) usleep(1000);
  CHECK(getsid(0) == parent && chdir("/") == 0);
  CHECK(dup2(report, REPORT_FD) == REPORT_FD);
  for (int fd = 0; fd < 1024; fd++)
    if (fd != REPORT_FD) close(fd);
  struct sockaddr_in address = {.sin_family = AF_INET};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(listener == 0);
  CHECK(bind(listener, (struct sockaddr*)&address, sizeof address) == 0);
  CHECK(listen(listener, 1) == 0);
  CHECK(write(REPORT_FD, "ready", 6) == 6);
}

int main(void) {
  int report[2], status;
  CHECK(pipe(report) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    pid_t leader = setsid(), daemon_pid = fork();
    CHECK(leader > 0 && daemon_pid >= 0);
    if (daemon_pid == 0) serve(leader, report[1]);
    _exit(0);
  }
  close(report[1]);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  char message[6];
  CHECK(read(report[0], message, 6) == 6 && strcmp(message, "ready") == 0);
  CHECK(read(report[0], message, 1) == 0);
  puts("ok");
  return 0;
}
