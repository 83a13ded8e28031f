// Memory that is mapped, unmapped, discarded or shared with other processes.
#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "runtime-lib/entries.h"
#include "runtime-lib/kernel.h"

#define DIRECTORY_SPAN (UINT64_C(1) << SHADOW_TOP_SHIFT)

// Every write to shared memory has to look for entries, so a larger mapping gets none.
enum { LARGEST_SHARED = 64 << 20, LEAF_SIZE = SHADOW_LEAF_UNITS * SHADOW_PAGE_SIZE };

static uint64_t whole_pages(uint64_t size) {
  return (size + SHADOW_PAGE_SIZE - 1) & -SHADOW_PAGE_SIZE;
}

// Other processes go on using shared leaves, so they are unmapped and not erased. Returns the size
// of the pages whose leaves lay together.
static uint64_t leave_shared_leaves(uint64_t address, uint64_t end) {
  const uint64_t first = find_page(SHADOW_ENTRIES_ROOT, address);
  uint64_t count = 0;
  for (; address < end &&
         find_page(SHADOW_ENTRIES_ROOT, address) == first + (count * SHADOW_LEAF_UNITS);
       address += SHADOW_PAGE_SIZE, ++count) {
    bastion_set_page(address, SHADOW_ABSENT);
  }
  bastion_unmap(*HEADER(base) + shadow_unit_offset(first), count * LEAF_SIZE);
  return count * SHADOW_PAGE_SIZE;
}

// Whole gigabytes are done at once, so that a vast reservation costs next to nothing.
static void reset_pages(uint64_t address, uint64_t size, uint32_t leaf) {
  for (const uint64_t end = address + size; address < end;) {
    if (address % DIRECTORY_SPAN == 0 && end - address >= DIRECTORY_SPAN &&
        bastion_set_directory(address, leaf != SHADOW_ABSENT)) {
      address += DIRECTORY_SPAN;
      continue;
    }
    const uint64_t page = find_page(SHADOW_ENTRIES_ROOT, address);
    if ((page & PAGE_IS_SHARED) != 0) {
      const uint64_t left = leave_shared_leaves(address, end);
      if (leaf == SHADOW_ABSENT) address += left;
      continue;
    }
    if (is_in_use(page)) bastion_forget_block(address, SHADOW_PAGE_SIZE);
    if (leaf != SHADOW_ABSENT || (uint32_t)page < SHADOW_FIRST_FREE_UNIT)
      bastion_set_page(address, leaf);
    address += SHADOW_PAGE_SIZE;
  }
}

// Another process may make an entry at any time, so the filter stays set throughout.
static void share_entries(uint64_t address, uint64_t size) {
  uint64_t page = bastion_shared_units(size / SHADOW_PAGE_SIZE * SHADOW_LEAF_UNITS) | PAGE_IN_USE |
                  PAGE_IS_SHARED | (uint64_t)FILTER_KEPT << PAGE_TAG_SHIFT;
  for (uint64_t at = address; at < address + size; at += SHADOW_PAGE_SIZE) {
    bastion_set_page(at, page);
    page += SHADOW_LEAF_UNITS;
  }
  bastion_set_filter(address, size, FILTER_KEPT);
}

static uint64_t mapped_size(const void* address, uint64_t size) {
  return address == MAP_FAILED || size >= SHADOW_WINDOW_START ? 0
                                                              : whole_pages(usable(address, size));
}

OUT_OF_LINE void __bastion_mapped(const void* address, uint64_t size, uint64_t flags) {
  size = mapped_size(address, size);
  if (size == 0) return;
  const bool is_shared = (flags & MAP_SHARED) != 0;
  const bool has_entries = !is_shared || ((flags & MAP_ANONYMOUS) != 0 && size <= LARGEST_SHARED);
  if (!has_entries) bastion_prepare_foreign_leaves();
  reset_pages((uint64_t)address, size, has_entries ? SHADOW_ABSENT : SHADOW_SHARED_LEAF);
  if (is_shared && has_entries) share_entries((uint64_t)address, size);
}

OUT_OF_LINE void __bastion_attached(const void* address, uint64_t segment) {
  const int error = errno;
  struct shmid_ds status;
  if (address != NULL && address != MAP_FAILED && shmctl((int)segment, IPC_STAT, &status) == 0)
    __bastion_mapped(address, status.shm_segsz, MAP_SHARED);
  errno = error;
}

OUT_OF_LINE void __bastion_unmapped(const void* address, uint64_t size) {
  if ((uint64_t)address % SHADOW_PAGE_SIZE == 0)
    reset_pages((uint64_t)address, mapped_size(address, size), SHADOW_ABSENT);
}

// Some advice lets the kernel zero the memory later, again and again.
OUT_OF_LINE void __bastion_advised(const void* address, uint64_t size, uint64_t advice) {
  size = mapped_size(address, size);
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE)
    __bastion_forget(address, size);
  if (advice == MADV_WIPEONFORK) __bastion_mapped(address, size, MAP_SHARED);
}

OUT_OF_LINE void __bastion_remapped(const void* address, uint64_t size, const void* old,
                                    uint64_t old_size) {
  if (mapped_size(address, size) == 0) return;
  const uint64_t page = find_page(SHADOW_ENTRIES_ROOT, (uint64_t)old);
  const bool is_shared = (page & PAGE_IS_SHARED) != 0 || page == SHADOW_SHARED_LEAF;
  if (is_shared) __bastion_give_up(old, old_size);
  if (is_shared || address != old) {
    __bastion_unmapped(old, old_size);
    __bastion_mapped(address, size, is_shared ? MAP_SHARED : 0);
  } else if (old_size > whole_pages(size)) {
    __bastion_unmapped((const char*)old + whole_pages(size), old_size - whole_pages(size));
  }
}
