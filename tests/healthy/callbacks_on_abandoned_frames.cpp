// A longjmp or an exception leaves frames that held paths and modes, and none of them returns.
// Libraries then put their own paths and modes in that part of the stack, and call back.
// Flags: -L. -lcallbacks_on_abandoned_frames -Wl,-rpath,$ORIGIN
#include <ftw.h>

#include <csetjmp>
#include <cstring>
#include <stdexcept>

#include "check.h"

struct entry {
  char path[28];
  mode_t mode;
};

extern "C" void for_each_entry(void (*visit)(const entry*));

namespace {

std::jmp_buf handler;
sigjmp_buf handler_with_mask;
int visits;

// One call of chmod takes both the program's arguments and the libraries'.
[[gnu::noinline]] void Apply(const char* path, mode_t mode) { CREATE_AND_CHMOD(path, mode); }

[[gnu::noinline]] void Descend(int depth, void (*leave)()) {
  entry entries[48];
  for (entry& each : entries) {
    std::strcpy(each.path, "a-path-that-fills-its-field");
    each.mode = 0600 + depth;
  }
  if (depth == 0) {
    Apply(entries[visits % 48].path, entries[visits % 48].mode);
    leave();
  } else {
    Descend(depth - 1, leave);
  }
  Apply(entries[depth].path, entries[depth].mode);  // Never reached, but it keeps the frame.
}

void VisitEntry(const entry* found) {
  Apply(found->path, found->mode);
  visits++;
}

int VisitFile(const char* path, const struct stat* status, int kind, FTW*) {
  if (kind != FTW_F) return 0;
  CHECK(chmod(path, status->st_mode & 0777) == 0);
  Apply("like-the-file", status->st_mode & 0777);
  visits++;
  return 0;
}

void LetLibrariesCallBack() {
  for_each_entry(VisitEntry);
  CHECK(nftw("tree", VisitFile, 4, FTW_PHYS) == 0);
}

}  // namespace

int main() {
  CHECK(mkdir("tree", 0700) == 0 && close(creat("tree/leaf", 0640)) == 0);

  if (!setjmp(handler)) Descend(3, [] { std::longjmp(handler, 1); });
  LetLibrariesCallBack();

  if (!sigsetjmp(handler_with_mask, 1)) Descend(3, [] { siglongjmp(handler_with_mask, 1); });
  LetLibrariesCallBack();

  try {
    Descend(3, [] { throw std::runtime_error("given up"); });
  } catch (const std::runtime_error&) {
    LetLibrariesCallBack();
  }

  CHECK(visits == 30 && unlink("tree/leaf") == 0 && rmdir("tree") == 0);
  puts("ok");
}
