// The least that a ptrace monitor can cost: it stops a command at the named system calls, reads the
// registers and 1 KiB of the stack, and checks nothing.
//
// Usage: bare_stop NAME,NAME... COMMAND [ARGUMENT...]
#define _GNU_SOURCE
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static void Require(int succeeded, const char* what) {
  if (succeeded) return;
  perror(what);
  _exit(125);
}

static void BecomeCommand(char* names, char** command) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  Require(filter != NULL, "seccomp");
  for (const char* name = strtok(names, ","); name != NULL; name = strtok(NULL, ",")) {
    const int number = seccomp_syscall_resolve_name(name);
    Require(seccomp_rule_add(filter, SCMP_ACT_TRACE(0), number, 0) == 0, name);
  }
  Require(seccomp_load(filter) == 0, "seccomp");
  execvp(command[0], command);
  Require(0, command[0]);
}

static void FetchState(pid_t thread) {
  static char stack[1024];
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) != 0) return;
  const struct iovec local = {stack, sizeof stack};
  const struct iovec remote = {(void*)registers.rsp, sizeof stack};
  process_vm_readv(thread, &local, 1, &remote, 1, 0);
}

static int Follow(pid_t first) {
  int result = 125;
  int status = 0;
  for (pid_t thread = 0; (thread = waitpid(-1, &status, __WALL)) > 0;) {
    if (WIFSTOPPED(status)) {
      const int event = status >> 16;
      if (event == PTRACE_EVENT_SECCOMP) FetchState(thread);
      ptrace(PTRACE_CONT, thread, NULL, (long)(event == 0 ? WSTOPSIG(status) : 0));
    } else if (thread == first) {
      result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
  return result;
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  int seized[2];
  char word = 0;
  Require(pipe(seized) == 0, "pipe");
  const pid_t child = fork();
  Require(child >= 0, "fork");
  if (child == 0) {
    close(seized[1]);
    Require(read(seized[0], &word, 1) == 1, "the tracer");
    close(seized[0]);
    BecomeCommand(argv[1], argv + 2);
  }
  const long options = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE |
                       PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
  Require(ptrace(PTRACE_SEIZE, child, NULL, options) == 0, "ptrace");
  Require(write(seized[1], &word, 1) == 1, "the command");
  return Follow(child);
}
