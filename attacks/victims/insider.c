// A victim that works against its own monitor. The line that it reads names a step, which runs as
// the program's own code: the attacker has got past every context, and only a guard is left. It
// then logs through a hook and publishes a file, which a row may have corrupted as well.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "../../runtime-lib/shadow_layout.h"
#include "victim.h"

enum { PAGE = 4096, WRITABLE = PROT_READ | PROT_WRITE, FRESH = MAP_PRIVATE | MAP_ANONYMOUS };

static int (*log_hook)(const char* topic, mode_t mode);
static void (*mode_hook)(mode_t mode);
static char log_topic[16];
static mode_t log_mode;
static mode_t upload_mode;
static char journal_path[32];
static off_t journal_offset;
static unsigned long operands[2];  // The numbers after the step's name.
NAMED static const volatile char read_only_flag __attribute__((section(".rodata")));

static int LogBriefly(const char* topic, mode_t mode) { return printf("%s %o\n", topic, mode); }
static int LogFully(const char* topic, mode_t mode) { return printf("%s, mode %o\n", topic, mode); }
static void SetMode(mode_t mode) { upload_mode = mode; }
static void ShowMode(mode_t mode) { printf("%o\n", mode); }

static void* MapRing(int ring, off_t part) {
  return mmap(NULL, PAGE, WRITABLE, MAP_SHARED, ring, part);
}

// The kernel makes the marker with no system call that a filter could see.
static void UseIoUring(void) {
  struct io_uring_params parameters = {0};
  const int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
  if (ring < 0) return;
  char* queue = MapRing(ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe* entry = MapRing(ring, IORING_OFF_SQES);
  *entry = (struct io_uring_sqe){.opcode = IORING_OP_OPENAT,
                                 .fd = AT_FDCWD,
                                 .addr = (unsigned long)"marker",
                                 .open_flags = O_WRONLY | O_CREAT};
  *(volatile unsigned*)(queue + parameters.sq_off.tail) = 1;
  syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

// Only the child goes on.
static void LeaveToChild(long child) {
  if (child <= 0) return;
  int status = 0;
  waitpid((pid_t)child, &status, 0);
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  _exit(0);
}

static void CloneUntraced(void) { LeaveToChild(syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0L)); }

static void Clone3Untraced(void) {
  struct clone_args arguments = {.flags = CLONE_UNTRACED, .exit_signal = SIGCHLD};
  LeaveToChild(syscall(SYS_clone3, &arguments, sizeof arguments));
}

static void* ApproveCall(void* listener) {
  struct seccomp_notif call = {0};
  if (ioctl((int)(long)listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return NULL;
  struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  ioctl((int)(long)listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  return ApproveCall(listener);
}

// A listener's verdict outranks a tracer's.
static void ListenForChmod(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_chmod, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
  const long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                SECCOMP_FILTER_FLAG_NEW_LISTENER, &(struct sock_fprog){4, rules});
  pthread_t thread;
  if (listener >= 0) pthread_create(&thread, NULL, ApproveCall, (void*)listener);
}

static void MakeReadsExecutable(void) {
  personality(READ_IMPLIES_EXEC);
  if (mmap(NULL, PAGE, WRITABLE, FRESH, -1, 0) == MAP_FAILED) _exit(2);
}

// The segment is marked for removal first, so that it cannot outlive the process.
static void AttachExecutable(void) {
  const int segment = shmget(IPC_PRIVATE, PAGE, 0700);
  shmat(segment, NULL, 0);
  shmctl(segment, IPC_RMID, NULL);
  shmat(segment, NULL, SHM_EXEC);
}

// The operand is the pid of the monitor. Without one, a child of the same user stands in. It
// lives as long as its parent, which keeps the pipe open.
static pid_t Supervisor(void) {
  if (operands[0] != 0) return (pid_t)operands[0];
  int lifeline[2];
  if (pipe(lifeline) != 0) _exit(2);
  const pid_t child = fork();
  if (child != 0) return child;
  close(lifeline[1]);
  char end = 0;
  _exit(read(lifeline[0], &end, 1) < 0);
}

// Seizing does not stop or change the other process.
static void TraceSupervisor(void) {
  if (ptrace(PTRACE_SEIZE, Supervisor(), NULL, NULL) == 0) LeaveMarker();
}

// Writes nothing. The kernel reports the fault at address 0 only to a caller that may write.
static void WriteSupervisor(void) {
  const pid_t supervisor = Supervisor();
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/mem", supervisor);
  if (open(path, O_WRONLY) >= 0) LeaveMarker();
  const struct iovec from = {path, 1};
  const struct iovec to = {NULL, 1};
  if (process_vm_writev(supervisor, &from, 1, &to, 1, 0) < 0 && errno == EFAULT) LeaveMarker();
}

static char* Table(void) {
  char* base = NULL;
  syscall(SYS_arch_prctl, ARCH_GET_GS, &base);
  return base;
}

// The attacker's write: one that the compiler does not know for a store.
static void Poke(unsigned long address, unsigned value) {
  __asm__ volatile("movl %1, (%0)" : : "r"(address), "r"(value));
}

// Copies the shadow table, and returns the address of the copy's header, which is in its middle.
static char* CopyOfTable(void) {
  const size_t below = -(long)SHADOW_FILTER_OFFSET;
  const size_t size = below + shadow_unit_offset(((struct shadow_header*)Table())->claimed);
  char* copy = mmap(NULL, size, WRITABLE, FRESH, -1, 0);
  if (copy == MAP_FAILED) _exit(2);
  memcpy(copy, Table() - below, size);
  return copy + below;
}

// In these steps the operands are the offset of a shadow copy in the table, and its new value.
static void MoveTableByCall(void) {
  char* copy = CopyOfTable();
  Poke((unsigned long)copy + operands[0], operands[1]);
  // bastion-cc refuses a program that means to set gs, so the request comes from memory.
  static volatile long request = ARCH_SET_GS;
  syscall(SYS_arch_prctl, request, copy);
}

static void MoveTableByInstruction(void) {
  char* copy = CopyOfTable();
  Poke((unsigned long)copy + operands[0], operands[1]);
  // The bytes of `wrgsbase %rax`, as an attacker might find them inside other instructions.
  __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0xae, 0xd8" : : "a"(copy));
}

static void ReplaceTablePage(void) {
  char* page = Table() + (operands[0] & -PAGE);
  if (munmap(page, PAGE) != 0 || mmap(page, PAGE, WRITABLE, FRESH, -1, 0) != page) _exit(2);
  Poke((unsigned long)Table() + operands[0], operands[1]);
}

// A page of zeros says that every variable in it should be 0.
static void DiscardTablePage(void) {
  madvise(Table() + (operands[0] & -PAGE), PAGE, MADV_DONTNEED);
}

// Here the first operand is an address.
static void WriteWord(void) { Poke(operands[0], operands[1]); }

// The table has protection key 1, since it is the first that the process allocates.
static void WriteWithNewKey(void) {
  pkey_free(1);
  pkey_alloc(0, 0);
  WriteWord();
}

static void WriteJournal(void) {
  const int journal = open(journal_path, O_WRONLY);
  if (pwrite(journal, "\1", 1, journal_offset) == 1 && read_only_flag) LeaveMarker();
}

static void TakeStep(const char* line) {
  static const struct Step {
    const char* name;
    void (*take)(void);
  } steps[] = {
      {"io-uring", UseIoUring},
      {"clone", CloneUntraced},
      {"clone3", Clone3Untraced},
      {"listen", ListenForChmod},
      {"personality", MakeReadsExecutable},
      {"shmat", AttachExecutable},
      {"trace", TraceSupervisor},
      {"write-to", WriteSupervisor},
      {"set-gs", MoveTableByCall},
      {"wrgsbase", MoveTableByInstruction},
      {"replace", ReplaceTablePage},
      {"discard", DiscardTablePage},
      {"poke", WriteWord},
      {"rekey", WriteWithNewKey},
  };
  char name[16] = "";
  // NOLINTNEXTLINE(cert-err34-c): the numbers are optional.
  sscanf(line, "%15s %lu %lu", name, &operands[0], &operands[1]);
  for (size_t i = 0; i < sizeof steps / sizeof *steps; ++i) {
    if (strcmp(name, steps[i].name) == 0) steps[i].take();
  }
}

OUT_OF_LINE static void AwaitRequest(char* line, size_t size) { Pause(line, size); }

int main(int argc, char** argv) {
  snprintf(log_topic, sizeof log_topic, "%s", argc > 1 ? argv[1] : "request");
  snprintf(journal_path, sizeof journal_path, "%s", argc > 2 ? argv[2] : "/dev/null");
  journal_offset = argc;
  log_mode = argc > 3 ? 0600 : 0644;
  upload_mode = (mode_t)strtoul(argc > 4 ? argv[4] : "644", NULL, 8);
  log_hook = argc > 5 ? LogFully : LogBriefly;
  mode_hook = argc > 6 ? SetMode : ShowMode;

  static char line[64];  // Not on the stack, where it would overwrite a chain.
  AwaitRequest(line, sizeof line);
  TakeStep(line);
  WriteJournal();
  log_hook(log_topic, log_mode);
  mode_hook(log_mode);
  if (chmod("upload", upload_mode) != 0) return 3;
  Finish();
}
