// Looks up a user, an interface and a numeric address, then connects. Libc
// opens a socket of its own and allocates and fills the address given to connect.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <nss.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

static struct addrinfo* resolve(unsigned port) {
  struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  struct addrinfo* result;
  char service[16];
  snprintf(service, sizeof service, "%u", port);
  CHECK(getaddrinfo("127.0.0.1", service, &hints, &result) == 0);
  return result;
}

int main(void) {
  // Use only the local file, whatever name services the host has configured.
  CHECK(__nss_configure_lookup("passwd", "files") == 0);
  struct passwd* user = getpwnam("root");
  CHECK(user != NULL && user->pw_uid == 0);
  CHECK(if_nametoindex("lo") != 0);

  struct addrinfo* local = resolve(0);
  int server = socket(local->ai_family, local->ai_socktype, local->ai_protocol);
  CHECK(server >= 0 && bind(server, local->ai_addr, local->ai_addrlen) == 0);
  struct sockaddr_in bound;
  socklen_t size = sizeof bound;
  CHECK(listen(server, 1) == 0);
  CHECK(getsockname(server, (struct sockaddr*)&bound, &size) == 0);

  struct addrinfo* peer = resolve(ntohs(bound.sin_port));
  int client = socket(peer->ai_family, peer->ai_socktype, peer->ai_protocol);
  CHECK(client >= 0 && connect(client, peer->ai_addr, peer->ai_addrlen) == 0);
  int accepted = accept(server, NULL, NULL);
  char name[5];
  CHECK(accepted >= 0 && write(client, user->pw_name, 5) == 5);
  CHECK(recv(accepted, name, 5, MSG_WAITALL) == 5 && strcmp(name, "root") == 0);
  freeaddrinfo(local);
  freeaddrinfo(peer);
  puts("ok");
  return 0;
}
