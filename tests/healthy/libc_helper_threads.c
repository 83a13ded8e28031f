// Libc starts threads of its own, for timers and asynchronous I/O, and calls the program from them
// with a pointer that has been through the kernel.
#define _GNU_SOURCE
#include <aio.h>
#include <semaphore.h>
#include <signal.h>
#include <threads.h>
#include <time.h>

#include "check.h"

struct Work {
  size_t length;
  sem_t done;
};

static void notified(union sigval value) {
  struct Work* work = value.sival_ptr;
  MAP_AND_TOUCH(work->length, PROT_READ);
  work->length += 4096;
  CHECK(sem_post(&work->done) == 0);
}

static int c11_thread(void* work) {
  notified((union sigval){.sival_ptr = work});
  return 3;
}

int main(void) {
  static struct Work work = {.length = 4096};
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &work};
  event.sigev_notify_function = notified;
  CHECK(sem_init(&work.done, 0, 0) == 0);

  timer_t timer;
  const struct itimerspec soon = {.it_value.tv_nsec = 1000};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &soon, NULL) == 0 && sem_wait(&work.done) == 0);

  static char name[16] = "stale";
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], "from-aio", 9) == 9);
  struct aiocb request = {.aio_fildes = ends[0], .aio_buf = name, .aio_nbytes = 9};
  request.aio_sigevent = event;
  CHECK(aio_read(&request) == 0 && sem_wait(&work.done) == 0 && aio_return(&request) == 9);
  CREATE_AND_CHMOD(name, 0640);

  thrd_t thread;
  int result = 0;
  CHECK(thrd_create(&thread, c11_thread, &work) == thrd_success);
  CHECK(thrd_join(thread, &result) == thrd_success && result == 3 && work.length == 16384);
  puts("ok");
  return 0;
}
