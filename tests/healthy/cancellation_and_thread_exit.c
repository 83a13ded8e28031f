// Calls are made from cleanup handlers during cancellation, from key destructors, pthread_once and
// fork handlers, and from a thread that outlives the main one.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <sys/socket.h>

#include "check.h"

static pthread_key_t key;
static pthread_t main_thread;

static void map_pages(void* pages) { MAP_AND_TOUCH((uintptr_t)pages * 4096, PROT_READ); }
static void map_one(void) { MAP_AND_TOUCH(4096, PROT_READ); }

static void* blocked_in_accept(void* listener) {
  CHECK(pthread_setspecific(key, (void*)3) == 0);
  pthread_cleanup_push(map_pages, (void*)2);
  accept(*(int*)listener, NULL, NULL);
  pthread_cleanup_pop(0);
  return NULL;
}

static void* spinning(void* unused) {
  pthread_cleanup_push(map_pages, (void*)5);
  // NOLINTNEXTLINE(bugprone-*): asynchronous cancellation is what is being tried.
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (volatile int forever = 1; forever;) continue;
  pthread_cleanup_pop(0);
  return unused;
}

static void* survivor(void* unused) {
  CHECK(pthread_join(main_thread, NULL) == 0);
  CREATE_AND_CHMOD("after-main", 0640);
  puts("ok");
  return unused;
}

static void start_and_cancel(void* (*body)(void*), void* argument) {
  pthread_t thread;
  void* result = NULL;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0);
  usleep(20000);
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
  CHECK(result == PTHREAD_CANCELED);
}

int main(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  CHECK(pthread_once(&once, map_one) == 0 && pthread_key_create(&key, map_pages) == 0);
  CHECK(pthread_atfork(map_one, map_one, map_one) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(7);
  CHECK(exit_code_of(child) == 7);

  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const struct sockaddr any_name = {.sa_family = AF_UNIX};
  CHECK(bind(listener, &any_name, sizeof(sa_family_t)) == 0 && listen(listener, 1) == 0);
  start_and_cancel(blocked_in_accept, &listener);
  start_and_cancel(spinning, NULL);

  pthread_t last;
  main_thread = pthread_self();
  CHECK(pthread_create(&last, NULL, survivor, NULL) == 0);
  pthread_exit(NULL);
}
