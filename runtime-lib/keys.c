// Changing a thread's rights to the table, and to nothing else.
#include "runtime-lib/keys.h"

enum { NO_ACCESS = 1, NO_WRITING = 2 };

static inline INLINE uint32_t limits_in(uint32_t rights) {
  return rights >> (table_key() * 2) & (NO_ACCESS | NO_WRITING);
}

static inline INLINE void set_limits(uint32_t rights, uint32_t limits) {
  set_rights(rights ^ (limits_in(rights) ^ limits) << (table_key() * 2));
}

void bastion_allow_reading(void) {
  const uint32_t rights = get_rights();
  if (UNLIKELY(limits_in(rights) & NO_ACCESS)) set_limits(rights, NO_WRITING);
}

bool bastion_allow_writing(void) {
  const uint32_t rights = get_rights();
  if (limits_in(rights) == 0) return false;
  set_limits(rights, 0);
  return true;
}

void bastion_forbid_writing(void) { set_limits(get_rights(), NO_WRITING); }
