// The program's own filter answers calls before the monitor sees them, one by a SIGSYS handler.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "check.h"

static void emulate(int signal, siginfo_t* info, void* context) {
  MAP_AND_TOUCH(signal, PROT_READ);
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RAX] = info->si_syscall;
}

static void* work(void* unused) {
  CHECK(socket(AF_INET, SOCK_STREAM, 0) == SYS_socket);
  return unused;
}

int main(void) {
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof code / sizeof *code, code};
  const struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
  pthread_t thread;
  CHECK(sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  work(NULL);
  CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
  puts("ok");
}
