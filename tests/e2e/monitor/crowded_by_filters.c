// Runs a command under so many filters that the kernel has room only for a short one more.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kLength = 200 };

static int AddFilter(void) {
  struct sock_filter code[kLength];
  for (int i = 0; i < kLength; i++) code[i] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_ABS, 0);
  code[kLength - 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
  const struct sock_fprog filter = {kLength, code};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int argc, char** argv) {
  if (argc < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0) return 2;
  int status = 0;
  if (fork() == 0) {
    while (AddFilter() == 0) status++;
    return status;
  }
  wait(&status);
  for (int room = WEXITSTATUS(status); room > 1; room--) AddFilter();
  return execv(argv[1], argv + 1);
}
