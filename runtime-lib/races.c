// Volatile variables, which may change between an access and its shadow's. Nobody waits for
// anybody.
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/table.h"

#define ONE_WRITE ((UINT64_C(1) << 32) + 1)

static __seg_gs uint64_t* counter(const void* address) {
  const uint64_t count = sizeof((struct shadow_header*)0)->races / sizeof(uint64_t);
  return HEADER(races) + ((uint64_t)address / 8 % count);
}

uint64_t __bastion_begin_write(const void* address) {
  if (!table_exists()) return 0;
  UNLOCK_TABLE();
  return __atomic_fetch_add(counter(address), ONE_WRITE, __ATOMIC_SEQ_CST);
}

// Two writers may have reached the variable and its shadow in different orders.
void __bastion_end_write(const void* address, uint64_t size, uint64_t shadow_class,
                         uint64_t ticket) {
  if (!table_exists()) return;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if ((uint32_t)ticket != 0 ||
      __atomic_load_n(counter(address), __ATOMIC_SEQ_CST) != ticket + ONE_WRITE) {
    while (__bastion_damaged(address, size, shadow_class)) {
      __bastion_record(address, address, size, shadow_class);
      __atomic_thread_fence(__ATOMIC_SEQ_CST);
    }
  }
  UNLOCK_TABLE();
  __atomic_fetch_sub(counter(address), 1, __ATOMIC_SEQ_CST);
}

uint64_t __bastion_begin_read(const void* address) {
  return table_exists() ? __atomic_load_n(counter(address), __ATOMIC_SEQ_CST) : 0;
}

uint64_t __bastion_read_overlapped(const void* address, uint64_t ticket) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return (uint32_t)ticket != 0 || __bastion_begin_read(address) != ticket;
}
