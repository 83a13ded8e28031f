// Handing out the table's memory, and giving it back.
#include "runtime-lib/filter.h"
#include "runtime-lib/kernel.h"

enum { CHUNK_UNITS = 2 * SHADOW_DIRECTORY_UNITS };

static uint64_t pack(uint64_t low, uint64_t high) { return (uint32_t)low | high << 32; }

static bool replace(__seg_gs uint64_t* word, uint64_t seen, uint64_t wanted) {
  return __atomic_compare_exchange_n(word, &seen, wanted, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_RELAXED);
}

// Each caller claims addresses of its own, so that racing ones never map the same.
static uint32_t map_units(uint32_t count, bool is_shared) {
  for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; ++attempt) {
    const uint64_t first = __atomic_fetch_add(HEADER(claimed), count, __ATOMIC_RELAXED);
    if (shadow_unit_offset(first + count) > SHADOW_MAX_SIZE) break;
    if (bastion_map_at(*HEADER(base) + shadow_unit_offset(first),
                       (uint64_t)count * SHADOW_PAGE_SIZE, is_shared)) {
      return first;
    }
  }
  bastion_fail();
}

uint32_t bastion_shared_units(uint32_t count) {
  UNLOCK_TABLE();
  *HEADER(shares_entries) = 1;
  return map_units(count, true);
}

static uint32_t allocate(uint32_t units) {
  for (;;) {
    const uint64_t chunk = __atomic_load_n(HEADER(chunk), __ATOMIC_ACQUIRE);
    const uint32_t next = chunk;
    if (next + units > chunk >> 32) {
      const uint32_t first = map_units(CHUNK_UNITS, false);
      __atomic_store_n(HEADER(chunk), pack(first + units, first + CHUNK_UNITS), __ATOMIC_RELEASE);
      return first;
    }
    if (replace(HEADER(chunk), chunk, chunk + units)) return next;
  }
}

static void install(uint64_t entry, uint32_t seen, uint32_t unit) {
  __atomic_compare_exchange_n(AT(uint32_t, entry), &seen, unit, false, __ATOMIC_ACQ_REL,
                              __ATOMIC_RELAXED);
}

// The loser of a race leaves its directory or leaf untouched, which costs only addresses.
static uint64_t writable_entry(int64_t root, uint64_t address) {
  const uint64_t top = shadow_root_entry(root, address);
  if (load_unit(top) == SHADOW_ABSENT)
    install(top, SHADOW_ABSENT, allocate(SHADOW_DIRECTORY_UNITS));
  return page_entry(root, address);
}

static uint64_t tag_for(uint64_t address) {
  __seg_gs uint8_t* tag =
      AT(uint8_t, SHADOW_TAGS_OFFSET + ((address >> SHADOW_TOP_SHIFT) % SHADOW_TOP_ENTRIES));
  if (*tag == 0) {
    const uint64_t next = __atomic_add_fetch(HEADER(tag_count), 1, __ATOMIC_RELAXED);
    uint8_t none = 0;
    __atomic_compare_exchange_n(tag, &none, next < FILTER_KEPT ? next : FILTER_KEPT, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
  return *tag;
}

uint64_t bastion_use_page(int64_t root, uint64_t address) {
  UNLOCK_TABLE();
  for (;;) {
    const uint64_t page = find_page(root, address);
    const uint32_t leaf = page;
    if (leaf == SHADOW_SHARED_LEAF) return SHADOW_SINK_LEAF;
    uint64_t wanted = page | PAGE_IN_USE;
    if (leaf < SHADOW_FIRST_FREE_UNIT) {
      wanted = allocate(SHADOW_LEAF_UNITS) | PAGE_IN_USE;
      if (root == SHADOW_ENTRIES_ROOT) wanted |= tag_for(address) << PAGE_TAG_SHIFT;
      if (leaf != SHADOW_ABSENT)
        set_classes(wanted, leaf == SHADOW_ZERO_LEAF ? SHADOW_CLASS_ANY : SHADOW_CLASS_FOREIGN);
    }
    if (replace(AT(uint64_t, writable_entry(root, address)), page, wanted)) return wanted;
  }
}

static bool has_shared_directory(uint64_t address) {
  const uint32_t directory = load_unit(shadow_root_entry(SHADOW_ENTRIES_ROOT, address));
  return directory != SHADOW_ABSENT && directory == *HEADER(shared_directory);
}

void bastion_set_page(uint64_t address, uint64_t page) {
  if (find_page(SHADOW_ENTRIES_ROOT, address) == page || has_shared_directory(address)) return;
  UNLOCK_TABLE();
  __atomic_store_n(AT(uint64_t, writable_entry(SHADOW_ENTRIES_ROOT, address)), page,
                   __ATOMIC_RELEASE);
}

void bastion_prepare_foreign_leaves(void) {
  if (*AT(uint8_t, shadow_unit_offset(SHADOW_SINK_LEAF) - 1) == SHADOW_CLASS_FOREIGN) return;
  set_classes(SHADOW_FOREIGN_LEAF, SHADOW_CLASS_FOREIGN);
  set_classes(SHADOW_SHARED_LEAF, SHADOW_CLASS_FOREIGN);
}

static uint32_t shared_directory(void) {
  if (*HEADER(shared_directory) == 0) {
    const uint32_t directory = allocate(SHADOW_DIRECTORY_UNITS);
    for (uint64_t page = 0; page < SHADOW_DIRECTORY_ENTRIES; ++page) {
      *AT(uint32_t, shadow_directory_entry(directory, page << SHADOW_PAGE_SHIFT)) =
          SHADOW_SHARED_LEAF;
    }
    replace(HEADER(shared_directory), 0, directory);
  }
  return *HEADER(shared_directory);
}

bool bastion_set_directory(uint64_t address, bool is_shared) {
  const uint64_t top = shadow_root_entry(SHADOW_ENTRIES_ROOT, address);
  if (load_unit(top) != SHADOW_ABSENT && !has_shared_directory(address)) return false;
  UNLOCK_TABLE();
  install(top, load_unit(top), is_shared ? shared_directory() : SHADOW_ABSENT);
  return true;
}

static bool is_empty(uint32_t leaf) {
  bytes16 classes = {0};
  const uint64_t first = shadow_unit_offset(leaf) + SHADOW_PAGE_SIZE;
  for (uint64_t at = first; at < first + SHADOW_PAGE_SIZE; at += sizeof classes)
    classes |= *AT(bytes16, at);
  return bits_of((bytes16)(classes == 0)) == UINT16_MAX;
}

// A leaf stays with its page, so that a thread which is reading it never sees another page's.
// Leaves that were made one after another are discarded in one call.
static void trim_directory(uint32_t directory) {
  uint32_t first = 0;
  uint32_t end = 0;
  for (uint64_t index = 0; index <= SHADOW_DIRECTORY_ENTRIES; ++index) {
    uint64_t page = 0;
    if (index < SHADOW_DIRECTORY_ENTRIES) {
      const uint64_t entry = shadow_unit_offset(directory) + (index * sizeof page);
      page = *AT(uint64_t, entry);
      if (!is_in_use(page) || (page & PAGE_IS_SHARED) != 0 || !is_empty(page) ||
          !replace(AT(uint64_t, entry), page, page & ~PAGE_IN_USE)) {
        continue;
      }
    }
    if ((uint32_t)page != end) {
      if (first != end) {
        bastion_discard(*HEADER(base) + shadow_unit_offset(first),
                        (uint64_t)(end - first) * SHADOW_PAGE_SIZE);
      }
      first = page;
    }
    end = (uint32_t)page + SHADOW_LEAF_UNITS;
  }
}

// A thread that makes entries meanwhile sees `sweeps` change, and makes them again.
OUT_OF_LINE void __bastion_trim(void) {
  if (!table_exists() || *HEADER(forgotten) < BASTION_LARGEST_TRACKED) return;
  UNLOCK_TABLE();
  const uint64_t sweeps = *HEADER(sweeps) & ~UINT64_C(1);
  if (!replace(HEADER(sweeps), sweeps, sweeps + 1)) return;
  *HEADER(forgotten) = 0;
  for (uint64_t index = 0; index < SHADOW_TOP_ENTRIES; ++index) {
    const uint32_t directory = load_unit(SHADOW_ENTRIES_ROOT + (index * sizeof(uint32_t)));
    if (directory != SHADOW_ABSENT) trim_directory(directory);
  }
  replace(HEADER(sweeps), sweeps + 1, sweeps + 2);
}
