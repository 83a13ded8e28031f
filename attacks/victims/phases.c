// A correct program that does its work in a fixed order, for the rows of origin and flow.
//
// Usage: phases sealing|serving|either|legacy [admin]
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "victim.h"

enum { PAGE = 4096 };

NAMED static volatile int administrator;
NAMED static volatile int has_request;
// Memory that is writable and executable, as the stack was in the programs that PAID protected.
NAMED static void* volatile code_page;
NAMED static void (*volatile on_request)(void);

OUT_OF_LINE static void Acknowledge(void) { FORGET_MEMORY(); }

OUT_OF_LINE static void AwaitRequest(void) {
  char line[8];
  close(socket(AF_UNIX, SOCK_STREAM, 0));
  Pause(line, sizeof line);
  has_request = 1;
}

OUT_OF_LINE static void MapCodePage(void) {
  const int rights = PROT_READ | PROT_WRITE | PROT_EXEC;
  code_page = mmap(NULL, PAGE, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  FORGET_MEMORY();
}

OUT_OF_LINE static void Seal(void) {
  mprotect(code_page, PAGE, PROT_READ | PROT_EXEC);
  FORGET_MEMORY();
}

OUT_OF_LINE static void Reply(void) {
  chmod("upload", 0644);
  FORGET_MEMORY();
}

OUT_OF_LINE static void PublishSecret(void) {
  chmod("secret", 0644);
  FORGET_MEMORY();
}

OUT_OF_LINE static void Authenticate(void) {
  if (setuid(0) != 0) _exit(2);
  FORGET_MEMORY();
}

// Harmless at start-up, when there is no request for it to act on.
OUT_OF_LINE static void SetUp(void) {
  chmod("upload", 0644);
  if (has_request) LeaveMarker();
  FORGET_MEMORY();
}

OUT_OF_LINE static void RunSealing(void) {
  MapCodePage();
  AwaitRequest();
  Seal();
  Reply();
  Finish();
}

OUT_OF_LINE static void RunServing(void) {
  Acknowledge();
  SetUp();
  if (!has_request) AwaitRequest();
  Reply();
  if (administrator) {
    Authenticate();
    execl("./payload", "payload", NULL);
  }
  FORGET_MEMORY();
}

OUT_OF_LINE static void AwaitAdministrator(void) {
  AwaitRequest();
  PublishSecret();
  FORGET_MEMORY();
}

OUT_OF_LINE static void AwaitUser(void) {
  AwaitRequest();
  if (administrator) PublishSecret();
  Reply();
  FORGET_MEMORY();
}

OUT_OF_LINE static void RunEither(void) {
  if (administrator) {
    Authenticate();
    AwaitAdministrator();
    Acknowledge();
  } else {
    AwaitUser();
  }
  FORGET_MEMORY();
}

OUT_OF_LINE static void RunLegacy(void) {
  MapCodePage();
  AwaitRequest();
  on_request();
  free(realpath(".", NULL));
  FORGET_MEMORY();
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  administrator = argc > 2;
  on_request = Reply;
  if (strcmp(argv[1], "sealing") == 0) RunSealing();
  if (strcmp(argv[1], "serving") == 0) RunServing();
  if (strcmp(argv[1], "either") == 0) RunEither();
  if (strcmp(argv[1], "legacy") == 0) RunLegacy();
  _exit(0);
}
