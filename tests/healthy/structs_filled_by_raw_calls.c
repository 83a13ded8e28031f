// The kernel fills a struct that the program has also written by name, through calls whose
// prototypes do not show it: syscall(), asynchronous reads and process_vm_readv.
#define _GNU_SOURCE
#include <aio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "check.h"

struct job {
  int id;
  mode_t mode;
  char path[24];
};

static const struct job kStored = {1, 0640, "stored"};
static int file;

__attribute__((noinline)) static void reset(struct job* job) {
  job->mode = 0400;
  strcpy(job->path, "none");
}

#define USE(job)                                                            \
  do {                                                                      \
    CREATE_AND_CHMOD((job).path, (job).mode);                               \
    CHECK((job).mode == kStored.mode && !strcmp((job).path, kStored.path)); \
  } while (0)

static void by_syscall(void) {
  struct job local;
  reset(&local);
  CHECK(syscall(SYS_pread64, file, &local, sizeof local, 0L) == sizeof local);
  USE(local);

  static struct job global;
  reset(&global);
  CHECK(syscall(SYS_pread64, (long)file, (long)&global, sizeof global, 0L) == sizeof global);
  USE(global);

  struct job* heap = malloc(sizeof *heap);
  reset(heap);
  struct iovec piece = {heap, sizeof *heap};
  CHECK(syscall(SYS_preadv, file, &piece, 1L, 0L, 0L) == sizeof *heap);
  USE(*heap);
  free(heap);

  struct stat status;
  status.st_mode = 0400;
  CHECK(syscall(SYS_fstat, file, &status) == 0);
  CREATE_AND_CHMOD("like-the-file", status.st_mode & 0777);
}

static void by_asynchronous_reads(void) {
  struct job first, second;
  reset(&first);
  struct aiocb request = {.aio_fildes = file, .aio_buf = &first, .aio_nbytes = sizeof first};
  request.aio_sigevent.sigev_notify = SIGEV_NONE;
  CHECK(aio_read(&request) == 0);
  CHECK(aio_suspend((const struct aiocb*[]){&request}, 1, NULL) == 0);
  CHECK(aio_return(&request) == sizeof first);
  USE(first);

  request.aio_buf = &second;
  request.aio_lio_opcode = LIO_READ;
  reset(&second);
  CHECK(lio_listio(LIO_WAIT, (struct aiocb*[]){&request}, 1, NULL) == 0);
  USE(second);
}

static void by_process_vm_readv(void) {
  struct job job;
  reset(&job);
  const struct iovec to = {&job, sizeof job}, from = {(void*)&kStored, sizeof kStored};
  CHECK(process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof job);
  USE(job);
}

int main(void) {
  file = memfd_create("jobs", 0);
  CHECK(write(file, &kStored, sizeof kStored) == sizeof kStored);
  by_syscall();
  by_asynchronous_reads();
  by_process_vm_readv();
  puts("ok");
  return 0;
}
