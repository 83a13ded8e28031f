// A program of several scenarios, of which its first argument chooses one.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), _exit(99)))

#define SCENARIO(name) \
  if (argc > 1 && strcmp(argv[1], #name) == 0) return name(argv + 2)

static inline void say(const char* line) { CHECK(dprintf(STDOUT_FILENO, "%s\n", line) > 0); }

static inline void* map_page(int protection) {
  void* page = mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  return page;
}

static inline int status_of(pid_t child) {
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// Makes a system call that the program's code does not show, as a stray instruction would.
static inline long hidden_call(long number, long first, long second) {
  static const unsigned char code[] = {0x48, 0x89, 0xd0, 0x0f, 0x05, 0xc3};  // rax = rdx; syscall
  void* page = memcpy(map_page(PROT_READ | PROT_WRITE | PROT_EXEC), code, sizeof code);
  return ((long (*)(long, long, long))page)(first, second, number);
}
