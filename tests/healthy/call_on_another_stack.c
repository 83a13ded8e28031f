// Assembly with unwind data runs a function on a second stack, above and below the first.
#include <pthread.h>

#include "check.h"

enum { kSize = 1 << 17 };

void call_on(void (*function)(void), char* top);
__asm__(
    ".text\n.globl call_on\n.type call_on, @function\ncall_on:\n"
    ".cfi_startproc\n"
    "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\n"
    "mov %rsp, %rbp\n.cfi_def_cfa_register rbp\n"
    "mov %rsi, %rsp\ncall *%rdi\n"
    "leave\n.cfi_def_cfa rsp, 8\nret\n"
    ".cfi_endproc\n");

static void work(void) { MAP_AND_TOUCH(4096, PROT_READ); }

static void* run(void* middle) {
  call_on(work, (char*)middle);
  call_on(work, (char*)middle + (2 * kSize));
  return NULL;
}

int main(void) {
  char* area = mmap(0, 3 * kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstack(&attributes, area + kSize, kSize) == 0);
  CHECK(pthread_create(&thread, &attributes, run, area + kSize) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  puts("ok");
}
