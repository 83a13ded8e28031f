// Memory whose contents the table cannot vouch for: what other processes and libraries may write.
#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/table.h"

#define DIRECTORY_SPAN (UINT64_C(1) << SHADOW_TOP_SHIFT)

// Whole directories are shared out as untracked, so that a vast reservation costs next to nothing.
static void mark_pages(uint64_t address, uint64_t size, uint32_t leaf) {
  if (size != 0 && leaf == SHADOW_SHARED_LEAF) bastion_prepare_foreign_leaves();
  for (const uint64_t end = address + size; address < end;) {
    if (address % DIRECTORY_SPAN == 0 && end - address >= DIRECTORY_SPAN) {
      bastion_reset_directory(address, leaf != SHADOW_ABSENT);
      address += DIRECTORY_SPAN;
    } else {
      bastion_replace_leaf(address, leaf);
      address += SHADOW_PAGE_SIZE;
    }
  }
}

OUT_OF_LINE void __bastion_mapped(const void* address, uint64_t size, uint64_t flags) {
  if (address == MAP_FAILED) return;
  const bool is_own = (flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_ANONYMOUS;
  mark_pages((uint64_t)address, usable(address, size),
             is_own ? SHADOW_ZERO_LEAF : SHADOW_SHARED_LEAF);
}

OUT_OF_LINE void __bastion_attached(const void* address, uint64_t segment) {
  const int error = errno;
  struct shmid_ds status;
  if (address != NULL && address != MAP_FAILED && shmctl((int)segment, IPC_STAT, &status) == 0)
    __bastion_mapped(address, status.shm_segsz, MAP_SHARED);
  errno = error;
}

OUT_OF_LINE void __bastion_unmapped(const void* address, uint64_t size) {
  if (size < SHADOW_WINDOW_START)
    mark_pages((uint64_t)address, usable(address, size), SHADOW_ABSENT);
}

// Nothing of the program's is read, since the size may be a guess.
OUT_OF_LINE void __bastion_disown(const void* address, uint64_t size) {
  if (size >= DIRECTORY_SPAN || usable(address, size) == 0) return;
  bastion_prepare_foreign_leaves();
  for (uint64_t at = (uint64_t)address; size != 0;) {
    const uint64_t part = within_page(at, size);
    if (part == SHADOW_PAGE_SIZE) {
      bastion_reset_page(at, SHADOW_FOREIGN_LEAF);
    } else if (find_leaf(at) != SHADOW_FOREIGN_LEAF) {
      table_set(writable_offset(at, part, false) + SHADOW_PAGE_SIZE, SHADOW_CLASS_FOREIGN, part);
    }
    at += part;
    size -= part;
  }
}
