// The kernel overwrites the program's own values, behind one or two levels of pointers, and hands
// back a pointer that the program gave it. All of them then become arguments.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "check.h"

struct Settings {
  size_t length;
  char name[16];
};

static void addresses_and_descriptors(void) {
  struct sockaddr_in server = {.sin_family = AF_INET};
  socklen_t size = sizeof server;
  const int receiver = socket(AF_INET, SOCK_DGRAM, 0), sender = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK(inet_pton(AF_INET, "127.0.0.1", &server.sin_addr) == 1);
  CHECK(bind(receiver, (struct sockaddr*)&server, size) == 0);
  CHECK(getsockname(receiver, (struct sockaddr*)&server, &size) == 0);
  CHECK(sendto(sender, "datagram", 9, 0, (struct sockaddr*)&server, size) == 9);

  char name[16] = "stale";
  struct sockaddr_storage peer = {0};
  struct iovec part = {name, sizeof name};
  struct msghdr message = {&peer, sizeof peer, &part, 1};
  CHECK(recvmsg(receiver, &message, 0) == 9);
  CHECK(connect(receiver, message.msg_name, message.msg_namelen) == 0);
  CREATE_AND_CHMOD(name, 0640);

  int type = SOCK_STREAM;
  size = sizeof type;
  CHECK(getsockopt(sender, SOL_SOCKET, SO_TYPE, &type, &size) == 0);
  CHECK(close(socket(peer.ss_family, type, 0)) == 0);
}

int main(void) {
  addresses_and_descriptors();

  static struct Settings settings = {1, "stale"};
  const struct Settings sent = {8192, "scattered"};
  const struct iovec parts[] = {{&settings.length, sizeof(size_t)}, {settings.name, 16}};
  int ends[2], pending = 1;
  CHECK(pipe(ends) == 0 && write(ends[1], &sent, sizeof sent) == sizeof sent);
  CHECK(ioctl(ends[0], FIONREAD, &pending) == 0);
  MAP_AND_TOUCH((size_t)pending, PROT_READ);

  const int poller = epoll_create1(0);
  struct epoll_event wanted = {EPOLLIN, {.ptr = &settings}}, ready = {0};
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &wanted) == 0);
  CHECK(epoll_wait(poller, &ready, 1, -1) == 1 && readv(ends[0], parts, 2) == sizeof sent);
  struct Settings* returned = ready.data.ptr;
  returned->length += 4096;
  returned->name[0] = 'S';
  MAP_AND_TOUCH(settings.length, PROT_READ);
  CREATE_AND_CHMOD(settings.name, 0640);

  size_t* address = &settings.length;
  size_t* through_pipe = NULL;
  CHECK(write(ends[1], &address, sizeof address) == sizeof address);
  CHECK(syscall(SYS_read, ends[0], (uintptr_t)&through_pipe, sizeof address) == sizeof address);
  *through_pipe = 20480;
  MAP_AND_TOUCH(settings.length, PROT_READ);
  puts("ok");
  return 0;
}
