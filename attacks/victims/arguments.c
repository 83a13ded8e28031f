// A correct program whose arguments come from every kind of place, for tests to corrupt.
//
// Usage: arguments KIND MODE
// It puts MODE, or a path, in the place that KIND names, prints its pid and that place's address,
// and waits for a line. It then gives the file "upload" that octal MODE. The line is a request:
// with some kinds a long one overflows a buffer.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OUT_OF_LINE __attribute__((noinline))

struct Upload {
  char title[16];
  mode_t mode;
  char path[16];
  long size;
};

static mode_t global_mode;
static _Thread_local mode_t thread_mode;
static struct Upload upload;
static struct Upload* current;
static char request[64];

// Prints two addresses, and returns the request's length.
OUT_OF_LINE static size_t Await(const void* place, const void* other) {
  dprintf(STDOUT_FILENO, "%d %p %p\n", getpid(), place, other);
  const ssize_t length = read(STDIN_FILENO, request, sizeof request);
  if (length <= 0) _exit(2);
  // Keeps the optimiser from carrying a value across the wait in a register.
  __asm__ volatile("" : : "r"(place) : "memory");
  return length - 1;
}

OUT_OF_LINE static int Apply(mode_t mode) { return chmod("upload", mode & 0777); }
OUT_OF_LINE static int Forward(mode_t mode) { return Apply(mode) != 0; }
OUT_OF_LINE static mode_t Fetch(const struct Upload* from) { return from->mode; }
OUT_OF_LINE static int Finish(struct Upload copy) { return chmod(copy.path, copy.mode); }

OUT_OF_LINE static struct Upload* NewUpload(const char* path, mode_t mode) {
  struct Upload* made = calloc(1, sizeof *made);
  if (made == NULL) _exit(2);
  snprintf(made->path, sizeof made->path, "%s", path);
  made->mode = mode;
  return made;
}

static int Local(mode_t mode) {
  Await(&mode, NULL);
  return chmod("upload", mode);
}

static int Global(mode_t mode) {
  global_mode = mode;
  Await(&global_mode, NULL);
  return chmod("upload", global_mode);
}

static int ThreadLocal(mode_t mode) {
  thread_mode = mode;
  Await(&thread_mode, NULL);
  return chmod("upload", thread_mode);
}

static int Parameter(mode_t mode) {
  Await(&mode, NULL);
  return Forward(mode);
}

static int Result(mode_t mode) {
  current = NewUpload("upload", mode);
  Await(&current->mode, NULL);
  return chmod("upload", Fetch(current));
}

static int StructCopy(mode_t mode) {
  current = NewUpload("upload", mode);
  Await(&current->mode, NULL);
  upload = *current;
  return Finish(upload);
}

static int RawCall(mode_t mode) {
  upload.mode = mode;
  Await(&upload.mode, NULL);
  return (int)syscall(SYS_chmod, "upload", upload.mode);
}

static int Path(mode_t mode) {
  current = NewUpload("upload", mode);
  Await(current->path, NULL);
  return chmod(current->path, mode);
}

static int CopiedPath(mode_t mode) {
  char printed[16];
  char looped[16];
  current = NewUpload("upload", mode);
  Await(current->path, NULL);
  char* duplicate = strdup(current->path);
  snprintf(printed, sizeof printed, "./%s", duplicate);
  free(duplicate);
  size_t i = 0;
  do looped[i] = printed[i];
  while (printed[i++] != '\0');
  return chmod(looped, mode);
}

static int Swapped(mode_t mode) {
  current = NewUpload("secret", mode);
  const struct Upload* other = current;
  current = NewUpload("upload", mode);
  Await((const void*)&current, other);
  return chmod(current->path, current->mode);
}

static int CopyOverflow(mode_t mode) {
  upload.mode = mode;
  memcpy(upload.title, request, Await(NULL, NULL));
  return chmod("upload", upload.mode);
}

OUT_OF_LINE static void CopyByHand(char* to, const char* from, size_t size) {
  while (size-- > 0) *to++ = *from++;
}

// The address of this mode is never passed on.
static int LoopOverflow(mode_t mode) {
  static struct Note {
    const char* author;
    char text[16];
    mode_t mode;
  }* note;
  note = calloc(1, sizeof *note);
  if (note == NULL) return 2;
  note->mode = mode;
  CopyByHand(note->text, request, Await(NULL, NULL));
  return chmod("upload", note->mode);
}

static int ReadOverflow(mode_t mode) {
  upload.mode = mode;
  dprintf(STDOUT_FILENO, "%d (nil) (nil)\n", getpid());
  if (read(STDIN_FILENO, upload.title, sizeof upload.title + 2 + (mode == 0)) <= 0) return 2;
  return chmod("upload", upload.mode);
}

// A request makes it free the job too soon, and is then read into the same memory.
static int AfterFree(mode_t mode) {
  static struct Job {
    struct Job* next;
    struct Job* previous;
    mode_t mode;
  }* job;
  job = calloc(1, sizeof *job);
  if (job == NULL) return 2;
  job->mode = mode;
  char line[sizeof *job];
  dprintf(STDOUT_FILENO, "%d (nil) (nil)\n", getpid());
  const ssize_t length = read(STDIN_FILENO, line, sizeof line);
  if (length > 1) {
    free(job);
    char* volatile reused = malloc(sizeof line);
    memcpy(reused, line, length);
    __asm__ volatile("" : : : "memory");
  }
  return chmod("upload", job->mode);  // NOLINT(clang-analyzer-unix.Malloc): the bug.
}

int main(int argc, char** argv) {
  static const struct Kind {
    const char* name;
    int (*run)(mode_t mode);
  } kinds[] = {
      {"local", Local},
      {"global", Global},
      {"thread-local", ThreadLocal},
      {"parameter", Parameter},
      {"result", Result},
      {"struct-copy", StructCopy},
      {"raw-call", RawCall},
      {"path", Path},
      {"copied-path", CopiedPath},
      {"swapped", Swapped},
      {"copy-overflow", CopyOverflow},
      {"loop-overflow", LoopOverflow},
      {"read-overflow", ReadOverflow},
      {"after-free", AfterFree},
  };
  for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; ++i) {
    if (strcmp(argv[1], kinds[i].name) == 0) return kinds[i].run(strtoul(argv[2], NULL, 8));
  }
  return 2;
}
