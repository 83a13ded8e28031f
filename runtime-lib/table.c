// Handing out the table's memory.
#include "runtime-lib/table.h"

#include "runtime-lib/kernel.h"

enum { CHUNK_UNITS = 2 * SHADOW_DIRECTORY_UNITS };

static bool replace(__seg_gs uint64_t* word, uint64_t seen, uint64_t wanted) {
  return __atomic_compare_exchange_n(word, &seen, wanted, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED);
}

// Each caller claims addresses of its own, so that racing ones never map the same.
static uint32_t map_chunk(void) {
  for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; ++attempt) {
    const uint64_t first = __atomic_fetch_add(HEADER(claimed), CHUNK_UNITS, __ATOMIC_RELAXED);
    if (shadow_unit_offset(first + CHUNK_UNITS) > SHADOW_MAX_SIZE) break;
    if (bastion_map_at(*HEADER(base) + shadow_unit_offset(first),
                       (uint64_t)CHUNK_UNITS * SHADOW_PAGE_SIZE)) {
      return first;
    }
  }
  bastion_fail();
}

static uint32_t allocate(uint32_t units) {
  for (;;) {
    const uint64_t chunk = __atomic_load_n(HEADER(chunk), __ATOMIC_ACQUIRE);
    const uint32_t next = chunk;
    if (next + units > chunk >> 32) {
      const uint32_t first = map_chunk();
      __atomic_store_n(HEADER(chunk), pack(first + units, first + CHUNK_UNITS), __ATOMIC_RELEASE);
      return first;
    }
    if (replace(HEADER(chunk), chunk, chunk + units)) return next;
  }
}

// A leaf that was given back holds the number of the next one where its values were.
static void give_back(uint32_t leaf) {
  for (;;) {
    const uint64_t head = __atomic_load_n(HEADER(free_leaves), __ATOMIC_ACQUIRE);
    __atomic_store_n(AT(uint32_t, shadow_unit_offset(leaf)), (uint32_t)head, __ATOMIC_RELAXED);
    if (replace(HEADER(free_leaves), head, pack(leaf, (head >> 32) + 1))) return;
  }
}

static uint32_t empty_leaf(void) {
  for (;;) {
    const uint64_t head = __atomic_load_n(HEADER(free_leaves), __ATOMIC_ACQUIRE);
    const uint32_t leaf = head;
    if (leaf == SHADOW_ABSENT) return allocate(SHADOW_LEAF_UNITS);
    const uint32_t next = load_unit(shadow_unit_offset(leaf));
    if (!replace(HEADER(free_leaves), head, pack(next, (head >> 32) + 1))) continue;
    table_set(shadow_unit_offset(leaf), 0, (uint64_t)SHADOW_LEAF_UNITS * SHADOW_PAGE_SIZE);
    return leaf;
  }
}

static bool install(uint64_t entry, uint32_t seen, uint32_t unit) {
  return __atomic_compare_exchange_n(AT(uint32_t, entry), &seen, unit, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED);
}

// The loser of a race leaves its directory untouched, which costs only addresses.
static uint64_t writable_entry(uint64_t address) {
  const uint64_t top = shadow_top_entry(address);
  if (load_unit(top) == SHADOW_ABSENT)
    install(top, SHADOW_ABSENT, allocate(SHADOW_DIRECTORY_UNITS));
  return leaf_entry(address);
}

SLOW_PATH static void make_leaf(uint64_t address, uint32_t seen) {
  const uint64_t entry = writable_entry(address);
  const uint32_t leaf = empty_leaf();
  uint64_t page = leaf;
  if (seen != SHADOW_ABSENT) {
    set_classes(leaf, seen == SHADOW_ZERO_LEAF ? SHADOW_CLASS_ANY : SHADOW_CLASS_FOREIGN);
    page |= marks_for(0, SHADOW_PAGE_SIZE, false);
  }
  if (!replace(AT(uint64_t, entry), seen, page)) give_back(leaf);
}

uint32_t bastion_mark(uint64_t address, uint64_t marks) {
  UNLOCK_TABLE();
  for (;;) {
    const uint64_t page = find_page(address);
    const uint32_t leaf = page;
    if (leaf == SHADOW_SHARED_LEAF) return SHADOW_SINK_LEAF;
    if (leaf < SHADOW_FIRST_FREE_UNIT) {
      make_leaf(address, leaf);
    } else if (replace(AT(uint64_t, leaf_entry(address)), page, page | marks)) {
      return leaf;
    }
  }
}

void bastion_unmark(uint64_t address, uint64_t marks) {
  if ((find_page(address) & marks) == 0) return;
  UNLOCK_TABLE();
  __atomic_fetch_and(AT(uint64_t, leaf_entry(address)), ~marks, __ATOMIC_ACQ_REL);
}

void bastion_replace_leaf(uint64_t address, uint32_t leaf) {
  const uint32_t directory = load_unit(shadow_top_entry(address));
  if (find_leaf(address) == leaf || (directory != 0 && directory == *HEADER(shared_directory)))
    return;
  UNLOCK_TABLE();
  const uint32_t old =
      __atomic_exchange_n(AT(uint64_t, writable_entry(address)), leaf, __ATOMIC_ACQ_REL);
  if (old >= SHADOW_FIRST_FREE_UNIT) give_back(old);
}

void bastion_prepare_foreign_leaves(void) {
  if (*AT(uint8_t, shadow_unit_offset(SHADOW_SINK_LEAF) - 1) == SHADOW_CLASS_FOREIGN) return;
  UNLOCK_TABLE();
  set_classes(SHADOW_FOREIGN_LEAF, SHADOW_CLASS_FOREIGN);
  set_classes(SHADOW_SHARED_LEAF, SHADOW_CLASS_FOREIGN);
}

static uint32_t shared_directory(void) {
  if (*HEADER(shared_directory) == 0) {
    bastion_prepare_foreign_leaves();
    const uint32_t directory = allocate(SHADOW_DIRECTORY_UNITS);
    for (uint64_t page = 0; page < SHADOW_DIRECTORY_ENTRIES; ++page) {
      *AT(uint32_t, shadow_directory_entry(directory, page << SHADOW_PAGE_SHIFT)) =
          SHADOW_SHARED_LEAF;
    }
    replace(HEADER(shared_directory), 0, directory);
  }
  return *HEADER(shared_directory);
}

// A directory of the page's own is kept, so that mapping and unmapping it in turn leaks nothing.
void bastion_reset_directory(uint64_t address, bool is_shared) {
  UNLOCK_TABLE();
  const uint32_t directory = load_unit(shadow_top_entry(address));
  if (directory == SHADOW_ABSENT || directory == *HEADER(shared_directory)) {
    install(shadow_top_entry(address), directory, is_shared ? shared_directory() : SHADOW_ABSENT);
    return;
  }
  if (is_shared) bastion_prepare_foreign_leaves();
  for (uint64_t page = 0; page < SHADOW_DIRECTORY_ENTRIES; ++page) {
    bastion_replace_leaf(address + (page << SHADOW_PAGE_SHIFT),
                         is_shared ? SHADOW_SHARED_LEAF : SHADOW_ABSENT);
  }
}
