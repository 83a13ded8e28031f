// Signals interrupt calls that are not in any loop, and the kernel starts them again.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "check.h"

static const struct sockaddr_un kAddress = {AF_UNIX, "restarted.socket"};
static pthread_t waiting;
static int ends[2];

static void on_signal(int signal) { MAP_AND_TOUCH(signal, PROT_READ); }

static void pester(int signal) {
  for (int i = 0; i < 5; i++) {
    usleep(1000);
    pthread_kill(waiting, signal);
    kill(getpid(), SIGWINCH);
  }
}

static void* disturb(void* unused) {
  pester(SIGUSR1);
  CHECK(write(ends[1], "x", 1) == 1);
  pester(SIGUSR1);
  const int client = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(connect(client, (const struct sockaddr*)&kAddress, sizeof kAddress) == 0);
  pester(SIGURG);
  CHECK(write(ends[1], "y", 1) == 1);
  pester(SIGURG);
  return unused;
}

int main(void) {
  const struct sigaction restarting = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  char byte = 0;
  pthread_t thread;
  waiting = pthread_self();
  CHECK(sigaction(SIGUSR1, &restarting, NULL) == 0 && pipe(ends) == 0);
  CHECK(bind(listener, (const struct sockaddr*)&kAddress, sizeof kAddress) == 0);
  CHECK(listen(listener, 1) == 0 && pthread_create(&thread, NULL, disturb, NULL) == 0);
  CHECK(read(ends[0], &byte, 1) == 1);
  CHECK(accept(listener, NULL, NULL) >= 0);
  CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 100000) == 1);
  CHECK(nanosleep(&(struct timespec){0, 10000000}, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && unlink(kAddress.sun_path) == 0);
  puts("ok");
}
