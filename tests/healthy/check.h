// What the healthy programs share. Each is correct, hard for a monitor, and prints "ok".
//
// NAME.lib.c is built as libNAME.so, and NAME.gcc.c by gcc and linked into NAME.
// A line "// Flags: ..." in a program adds to its command line.
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(c) ((c) ? (void)0 : (fputs("failed: " #c "\n", stderr), _exit(1)))

// Macros, so that each use is a call site of its own, with its own arguments to follow.
#define MAP_AND_TOUCH(length, protection)                                                    \
  do {                                                                                       \
    const size_t length_ = (length);                                                         \
    char* area_ = (char*)mmap(0, length_, (protection), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
    CHECK(area_ != MAP_FAILED && ((volatile char*)area_)[length_ - 1] == 0);                 \
    CHECK(munmap(area_, length_) == 0);                                                      \
  } while (0)

#define CREATE_AND_CHMOD(path, mode)                                        \
  do {                                                                      \
    const char* path_ = (path);                                             \
    const mode_t mode_ = (mode);                                            \
    struct stat status_;                                                    \
    CHECK(close(open(path_, O_CREAT | O_RDONLY, 0600)) == 0);               \
    CHECK(chmod(path_, mode_) == 0);                                        \
    CHECK(stat(path_, &status_) == 0 && (status_.st_mode & 0777) == mode_); \
    CHECK(unlink(path_) == 0);                                              \
  } while (0)

// The child's exit code, or -1 if it did not exit.
static inline int exit_code_of(pid_t child) {
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, __WALL) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
