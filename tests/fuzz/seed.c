// A little of everything that the analysis and the policy describe.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile long sink;
static int (*volatile change)(const char*, mode_t) = chmod;

static void chosen(void) { sink = mprotect(0, sink, PROT_READ); }
__attribute__((used)) static void* choose(void) { return (void*)chosen; }
static void dispatched(void) __attribute__((ifunc("choose")));

static void clean_up(const long* number) { sink = syscall(*number); }

__attribute__((noinline)) static long enter_kernel(long number) {
  __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
  return number;
}

int main(int count, char** words) {
  __attribute__((cleanup(clean_up))) const long number = SYS_getpid;
  switch (count) {
    case 0:
      return change(words[0], S_IRUSR);
    case 1:
      return dlsym(0, "listen") != dlsym(0, words[0]);
    case 2:
      return execv("/bin/true", words);
    case 3:
      return (int)enter_kernel(SYS_getppid);
    case 4:
      return (int)enter_kernel(SYS_getuid) + 1;
    default:
      dispatched();
      return 0;
  }
}
