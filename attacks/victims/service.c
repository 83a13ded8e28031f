// A correct program for the scenarios to corrupt: a service that handles one request.
//
// Usage: service main|thread|child FILE MODE [admin]
// It prints its pid and the address of a stack frame, which stands for the leak that the threat
// model grants, and waits for a line. It then logs the request and gives FILE the octal MODE.
// Only an administrator can make it open up the file "secret".
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUT_OF_LINE __attribute__((noinline))

struct Session {
  int administrator;
};

static int (*log_hook)(const char* topic, mode_t mode);
static int (*session_hook)(struct Session* session, mode_t mode);
static char log_topic[32];
static char upload_path[32];
static mode_t upload_mode;
static struct Session session;

static int LogBriefly(const char* topic, mode_t mode) { return printf("%s %o\n", topic, mode); }
static int LogFully(const char* topic, mode_t mode) { return printf("%s, mode %o\n", topic, mode); }

// Only ever called directly.
OUT_OF_LINE static void PublishAndExit(void) { _exit(chmod("secret", 0644) != 0); }

// Called through a pointer, but one whose type differs from log_hook's in the source alone.
static int PublishForSession(struct Session* current, mode_t mode) {
  return chmod("secret", mode) + (current == NULL);
}

static int RefuseSession(struct Session* current, mode_t mode) {
  return printf("refused %o to %d\n", mode, current->administrator);
}

OUT_OF_LINE static void AwaitRequest(void) {
  dprintf(STDOUT_FILENO, "%d %p\n", getpid(), __builtin_frame_address(0));
  char line = 0;
  if (read(STDIN_FILENO, &line, 1) != 1) _exit(2);
  // Keeps the optimiser from carrying the settings across the wait in registers.
  __asm__ volatile("" ::: "memory");
}

OUT_OF_LINE static void* Serve(void* unused) {
  AwaitRequest();
  log_hook(log_topic, 0644);
  if (chmod(upload_path, upload_mode) != 0) _exit(3);
  session_hook(&session, 0644);
  if (session.administrator) PublishAndExit();
  return unused;
}

static int ServeInThread(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, Serve, NULL) != 0 || pthread_join(thread, NULL) != 0;
}

static int ServeInChild(void) {
  const pid_t child = fork();
  if (child == 0) return Serve(NULL) != NULL;
  int status = 0;
  return waitpid(child, &status, 0) != child || status != 0;
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  snprintf(log_topic, sizeof log_topic, "%s", argv[1]);
  snprintf(upload_path, sizeof upload_path, "%s", argv[2]);
  upload_mode = (mode_t)strtoul(argv[3], NULL, 8);
  session.administrator = argc > 4;
  log_hook = getenv("SERVICE_VERBOSE") != NULL ? LogFully : LogBriefly;
  session_hook = session.administrator ? PublishForSession : RefuseSession;

  if (strcmp(argv[1], "thread") == 0) return ServeInThread();
  if (strcmp(argv[1], "child") == 0) return ServeInChild();
  return Serve(NULL) != NULL;
}
