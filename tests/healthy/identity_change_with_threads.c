// Changes identity while other threads run. Libc makes each of them repeat the call from a signal
// handler, with a call number and arguments that it reads from memory.
#define _GNU_SOURCE
#include <grp.h>
#include <pthread.h>
#include <pwd.h>

#include "check.h"

static pthread_barrier_t finished;

static void* waiter(void* unused) {
  pthread_barrier_wait(&finished);
  MAP_AND_TOUCH(4096, PROT_READ);
  return unused;
}

int main(void) {
  pthread_t threads[3];
  CHECK(pthread_barrier_init(&finished, NULL, 4) == 0);
  for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, waiter, NULL) == 0);

  uid_t real = 0, effective = 0, saved = 0;
  CHECK(getresuid(&real, &effective, &saved) == 0 && setresuid(real, effective, saved) == 0);
  CHECK(setregid(-1, getgid()) == 0 && seteuid(effective) == 0);
  if (effective == 0) {
    char storage[1024];
    struct passwd entry, *user = NULL;
    gid_t groups[16];
    int count = 16;
    CHECK(getpwnam_r("nobody", &entry, storage, sizeof storage, &user) == 0 && user != NULL);
    CHECK(initgroups(user->pw_name, user->pw_gid) == 0);
    CHECK(getgrouplist(user->pw_name, user->pw_gid, groups, &count) > 0);
    CHECK(setgroups((size_t)count, groups) == 0);
    CHECK(setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0);
  }
  CHECK(setuid(0) == -1);

  pthread_barrier_wait(&finished);
  for (int i = 0; i < 3; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  const pid_t child = fork();
  if (child == 0) execl("/bin/sh", "sh", "-c", "exit 4", NULL);
  CHECK(exit_code_of(child) == 4);
  puts("ok");
  return 0;
}
