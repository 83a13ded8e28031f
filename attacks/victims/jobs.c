// A correct program whose stack the rows overwrite: a job runner. For an administrator it runs
// commands and changes permissions, so a seccomp allow-list has to permit all of that.
//
// Usage: jobs user|unprivileged|generating|admin [COMMAND]
#define _GNU_SOURCE
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "victim.h"

enum { PAGE = 4096, NOBODY = 65534 };

static int administrator;
static int drops_privileges;
static char command[64];
static char upload[16];
static mode_t upload_mode;
static int protection;
static int (*launcher)(const char* path, char* const* argv);
static void (*on_line)(const char* line);
static void (*on_status)(const void* record);
static int (*on_finish)(int status);
// What a leak would tell the attacker.
NAMED static void* volatile generated_code;
NAMED static void* volatile signal_return;
NAMED static void* volatile signal_frame;

OUT_OF_LINE static void RunJob(const char* path) {
  char* const argv[] = {(char*)path, NULL};
  execve(path, argv, environ);
  FORGET_MEMORY();
}

OUT_OF_LINE static void Protect(void* page, int rights) {
  if (mprotect(page, PAGE, rights) != 0) perror("mprotect");
  FORGET_MEMORY();
}

OUT_OF_LINE static void Publish(const char* path, mode_t mode) {
  if (chmod(path, mode) != 0) perror("chmod");
  FORGET_MEMORY();
}

// Its arguments are constants, so only the stack can tell whether it was meant to run.
OUT_OF_LINE static int PublishSecret(int status) {
  if (chmod("secret", 0644) != 0) perror("chmod");
  return status;
}

OUT_OF_LINE static void ExecLine(const char* line) {
  char* const argv[] = {(char*)line, NULL};
  launcher(line, argv);
  FORGET_MEMORY();
}

static void EchoLine(const char* line) { puts(line); }
static void ShowRecord(const void* record) { printf("%p\n", record); }
static void DropRecord(const void* record) { (void)record; }
static int KeepStatus(int status) { return status; }
static int LogStatus(int status) { return printf("%d\n", status); }
static int Rehearse(const char* path, char* const* argv) { return printf("%s %s", path, *argv); }

OUT_OF_LINE static void Administer(void) {
  char* const argv[] = {command, NULL};
  pid_t child = 0;
  if (setuid(0) != 0) return;
  // NOLINTNEXTLINE(cert-env33-c)
  if (system(command) != 0 || pclose(popen(command, "r")) != 0) return;
  if (posix_spawn(&child, command, NULL, NULL, argv, environ) != 0) return;
  Protect(mmap(NULL, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), protection);
  fexecve(open(command, O_RDONLY), argv, environ);
  RunJob(command);
  RunJob(upload);
}

// As a JIT does. The code is `call *%rdi; ret`, and is never run.
static void GenerateCode(void) {
  char* page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) _exit(2);
  memcpy(page, "\xff\xd7\xc3", 4);
  if (mprotect(page, PAGE, PROT_READ | PROT_EXEC) != 0) _exit(2);
  generated_code = page;
}

static void OnSignal(int number) {
  (void)number;
  signal_frame = __builtin_frame_address(0);
}

// A row may leave the program unable to go on once its call has been made.
static void OnFault(int number) {
  (void)number;
  LeaveMarkerIfCodeIsWritable();
}

static void HandleSignals(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = OnFault, .sa_flags = SA_RESETHAND}, NULL);
  struct sigaction action = {.sa_handler = OnSignal, .sa_flags = SA_RESTART};
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGUSR1, NULL, &action);
  signal_return = (void*)action.sa_restorer;
}

OUT_OF_LINE static void AwaitRequest(void) {
  char line[8];
  Pause(line, sizeof line);
  if (drops_privileges && seteuid(NOBODY) != 0) _exit(2);
  FORGET_MEMORY();
}

OUT_OF_LINE static void Serve(void) {
  volatile char request[2 * PAGE];  // What an overflow of the frame below runs into.
  request[0] = 0;
  Publish(upload, upload_mode);
  AwaitRequest();
  on_line(command);
  on_status(command);
  on_finish(request[0]);
  if (administrator) {
    PublishSecret(request[0]);
    Administer();
  }
  FORGET_MEMORY();
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  administrator = strcmp(argv[1], "admin") == 0;
  drops_privileges = strcmp(argv[1], "unprivileged") == 0 && geteuid() == 0;
  snprintf(command, sizeof command, "%s", argc > 2 ? argv[2] : "true");
  snprintf(upload, sizeof upload, "%s", argc > 3 ? argv[3] : "upload");
  upload_mode = argc > 4 ? 0600 : 0644;
  protection = argc > 5 ? PROT_NONE : PROT_READ;
  launcher = getenv("JOBS_DRY_RUN") != NULL ? Rehearse : execv;
  on_line = administrator ? ExecLine : EchoLine;
  on_status = argc > 6 ? ShowRecord : DropRecord;
  on_finish = argc > 6 ? LogStatus : KeepStatus;
  if (administrator && argc > 7) on_finish = PublishSecret;
  HandleSignals();
  if (strcmp(argv[1], "generating") == 0) GenerateCode();
  Serve();
  Finish();
}
