// Binds to port 0, asks the kernel for the address and connects to it. The
// kernel, not a store in the program, last wrote the address and its length.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

int main(void) {
  struct sockaddr_storage storage = {0};
  struct sockaddr* address = (struct sockaddr*)&storage;
  struct sockaddr_in* inet = (struct sockaddr_in*)&storage;
  inet->sin_family = AF_INET;
  inet->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  inet->sin_port = 0;
  int server = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(server >= 0 && bind(server, address, sizeof *inet) == 0);
  CHECK(listen(server, 2) == 0);

  for (char round = 0; round < 2; round++) {
    socklen_t size = sizeof storage;
    CHECK(getsockname(server, address, &size) == 0);
    CHECK(size == sizeof *inet && inet->sin_port != 0);
    int client = socket(storage.ss_family, SOCK_STREAM, 0);
    CHECK(client >= 0 && connect(client, address, size) == 0);
    int accepted = accept(server, address, &size);
    char byte;
    CHECK(accepted >= 0 && write(client, &round, 1) == 1);
    CHECK(read(accepted, &byte, 1) == 1 && byte == round);
    CHECK(close(client) == 0 && close(accepted) == 0);
  }
  puts("ok");
  return 0;
}
