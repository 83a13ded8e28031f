// Creating the table, and handing out its memory.
#include "runtime-lib/table.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime-lib/bastion_runtime.h"

enum {
  // Only what is touched costs memory, but all of it counts against RLIMIT_AS. The first chunk
  // lasts most programs, so that one which later forbids itself mmap is not troubled.
  FIRST_CHUNK_UNITS = 2048,
  CHUNK_UNITS = 512,
  PLACEMENT_ATTEMPTS = 64,
  FAILURE_STATUS = 125,
};

volatile bool bastion_host_page[SHADOW_PAGE_SIZE] __attribute__((aligned(SHADOW_PAGE_SIZE)));

// Straight to the kernel: libc may not be ready, may be interposed, and would set errno.
static inline INLINE long system_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  register uint64_t r10 __asm__("r10") = d;
  register long r8 __asm__("r8") = -1;
  register long r9 __asm__("r9") = 0;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

__attribute__((noreturn, noinline)) static void fail(void) {
  static const char message[] = "bastion: no memory for the shadow table; stopping\n";
  system_call(SYS_write, 2, (uint64_t)message, sizeof message - 1, 0);
  system_call(SYS_exit_group, FAILURE_STATUS, 0, 0, 0);
  __builtin_trap();
}

// A hint rather than MAP_FIXED_NOREPLACE, since a program's own filter may allow only plain flags.
static bool map_at(uint64_t address, uint64_t size) {
  const long result =
      system_call(SYS_mmap, address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (result < 0) fail();
  if ((uint64_t)result == address) return true;
  system_call(SYS_munmap, result, size, 0, 0);
  return false;
}

static uint64_t pack(uint64_t low, uint64_t high) { return (uint32_t)low | high << 32; }

static bool replace(__seg_gs uint64_t* word, uint64_t seen, uint64_t wanted) {
  return __atomic_compare_exchange_n(word, &seen, wanted, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_RELAXED);
}

// Each caller claims addresses of its own, so that racing ones never map the same.
static uint32_t map_chunk(void) {
  for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; ++attempt) {
    const uint64_t first = __atomic_fetch_add(HEADER(claimed), CHUNK_UNITS, __ATOMIC_RELAXED);
    if (shadow_unit_offset(first + CHUNK_UNITS) > SHADOW_MAX_SIZE) break;
    if (map_at(*HEADER(base) + shadow_unit_offset(first),
               (uint64_t)CHUNK_UNITS * SHADOW_PAGE_SIZE)) {
      return first;
    }
  }
  fail();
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

static void set_classes(uint32_t leaf, uint8_t shadow_class) {
  table_set(shadow_unit_offset(leaf) + SHADOW_PAGE_SIZE, shadow_class, SHADOW_PAGE_SIZE);
}

uint32_t bastion_make_leaf(uint64_t address) {
  const uint64_t entry = writable_entry(address);
  for (;;) {
    const uint32_t seen = load_unit(entry);
    if (seen >= SHADOW_FIRST_FREE_UNIT) return seen;
    if (seen == SHADOW_SHARED_LEAF) return SHADOW_SINK_LEAF;
    const uint32_t leaf = empty_leaf();
    if (seen != SHADOW_ABSENT)
      set_classes(leaf, seen == SHADOW_ZERO_LEAF ? SHADOW_CLASS_ANY : SHADOW_CLASS_FOREIGN);
    if (install(entry, seen, leaf)) return leaf;
    give_back(leaf);
  }
}

void bastion_replace_leaf(uint64_t address, uint32_t leaf) {
  const uint32_t directory = load_unit(shadow_top_entry(address));
  if (find_leaf(address) == leaf || (directory != 0 && directory == *HEADER(shared_directory)))
    return;
  const uint32_t old =
      __atomic_exchange_n(AT(uint32_t, writable_entry(address)), leaf, __ATOMIC_ACQ_REL);
  if (old >= SHADOW_FIRST_FREE_UNIT) give_back(old);
}

void bastion_prepare_foreign_leaves(void) {
  if (*AT(uint8_t, shadow_unit_offset(SHADOW_SINK_LEAF) - 1) == SHADOW_CLASS_FOREIGN) return;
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

static uint64_t random_base(void) {
  uint64_t random = __builtin_ia32_rdtsc();  // Stays if the kernel refuses.
  const int no_blocking = 1;
  system_call(SYS_getrandom, (uint64_t)&random, sizeof random, no_blocking, 0);
  const uint64_t room = SHADOW_WINDOW_END - SHADOW_WINDOW_START - SHADOW_MAX_SIZE;
  const uint64_t base = SHADOW_WINDOW_START + ((random << SHADOW_PAGE_SHIFT) % room);
  *(volatile uint64_t*)&random = 0;
  return base;
}

static void create_table(void) {
  for (int attempt = 0; attempt < PLACEMENT_ATTEMPTS; ++attempt) {
    const uint64_t base = random_base();
    if (!map_at(base, shadow_unit_offset(FIRST_CHUNK_UNITS))) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the monitor reads the header when gs is set.
    volatile struct shadow_header* header = (struct shadow_header*)base;
    header->magic = SHADOW_MAGIC;
    header->version = SHADOW_VERSION;
    header->base = base;
    header->chunk = pack(SHADOW_FIRST_FREE_UNIT, FIRST_CHUNK_UNITS);
    header->claimed = FIRST_CHUNK_UNITS;
    if (system_call(SYS_arch_prctl, ARCH_SET_GS, base, 0, 0) != 0) break;
    set_classes(SHADOW_ZERO_LEAF, SHADOW_CLASS_ANY);
    return;
  }
  fail();
}

static uint64_t gs_base(void) {
  volatile uint64_t base = 0;
  system_call(SYS_arch_prctl, ARCH_GET_GS, (uint64_t)&base, 0, 0);
  const uint64_t result = base;
  base = 0;
  return result;
}

__attribute__((noinline)) void __bastion_start(void) {
  const uint64_t base = gs_base();
  if (!bastion_in_library) {
    if (base == 0) create_table();
    return;
  }
  if (bastion_host_page[0]) return;
  bastion_host_page[0] = base >= SHADOW_WINDOW_START && base < SHADOW_WINDOW_END &&
                         *HEADER(magic) == SHADOW_MAGIC && *HEADER(version) == SHADOW_VERSION;
  if (bastion_host_page[0]) {
    bastion_host_page[1] = *HEADER(takes_guests) != 0;
    system_call(SYS_mprotect, (uint64_t)bastion_host_page, SHADOW_PAGE_SIZE, PROT_READ, 0);
  }
}

void __bastion_take_guests(void) { *HEADER(takes_guests) = 1; }
