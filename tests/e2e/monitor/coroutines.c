// Coroutines that switch stacks with assembly of their own, and a stack that only looks like one.
//
// Usage: coroutines null|function|trampoline static|array, or coroutines forged[-in-thread]
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kWords = 1 << 14, kSavedRegisters = 6 };

static void Map(void) {
  if (mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) abort();
}

static void* Forge(void* unused) {
  void* volatile* slot = (void* volatile*)__builtin_frame_address(0) + 1;
  void* const kept = *slot;
  *slot = NULL;
  Map();
  *slot = kept;
  return unused;
}

#ifndef WITHOUT_SWITCH
static void *scheduler, *coroutine;

void Switch(void** from, void* to);
void Trampoline(void);
__asm__(
    ".text\n.globl Switch, Trampoline\nSwitch:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
    "Trampoline: and $-16, %rsp; call *%r15; ud2\n");

static void Finished(void) { abort(); }

static void Work(void) {
  for (;;) {
    Map();
    Switch(&coroutine, scheduler);
  }
}

static void RunCoroutine(const char* ending, void** stack) {
  void** top = stack + kWords - 1;
  const int has_trampoline = strcmp(ending, "trampoline") == 0;
  *top = strcmp(ending, "function") == 0 ? (void*)Finished : NULL;
  if (has_trampoline) *top = top[-1] = stack;
  *--top = has_trampoline ? (void*)Trampoline : (void*)Work;
  top -= kSavedRegisters;
  *top = (void*)Work;
  coroutine = top;
  for (int turn = 0; turn < 2; turn++) {
    Switch(&scheduler, coroutine);
    Map();
  }
}
#endif

int main(int argc, char** argv) {
  void* (*const volatile forge)(void*) = Forge;
  pthread_t thread;
  if (argc == 2 && strcmp(argv[1], "forged") == 0) forge(NULL);
  if (argc == 2 && strcmp(argv[1], "forged-in-thread") == 0) {
    if (pthread_create(&thread, NULL, Forge, NULL) || pthread_join(thread, NULL)) abort();
  }
#ifndef WITHOUT_SWITCH
  static void* far_away[kWords] __attribute__((aligned(16)));
  void* array[kWords] __attribute__((aligned(16)));
  if (argc == 3) RunCoroutine(argv[1], strcmp(argv[2], "array") == 0 ? array : far_away);
#endif
  puts("ok");
}
