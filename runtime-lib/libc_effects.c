// Entries for what libc writes or moves on the program's behalf.
#include <malloc.h>
#include <netdb.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/single_threaded.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/table.h"

__attribute__((noinline)) uint64_t __bastion_string_size(const char* text, uint64_t limit) {
  uint64_t size = 0;
  while (text != NULL && size < limit) {
    if (text[size++] == '\0') break;
  }
  return size;
}

void* __bastion_pointer_at(void* const* cursor) { return cursor != NULL ? *cursor : NULL; }

uint64_t __bastion_socket_length(const void* buffer, const uint32_t* length) {
  return buffer != NULL && length != NULL ? *length : 0;
}

void __bastion_record_strings(char* const* vector, uint64_t shadow_class) {
  for (; vector != NULL; ++vector) {
    __bastion_record((const void*)vector, (const void*)vector, sizeof *vector, shadow_class);
    if (*vector == NULL) break;
    __bastion_record(*vector, *vector, __bastion_string_size(*vector, UINT64_MAX), shadow_class);
  }
}

void __bastion_record_addresses(const void* addrinfo, uint64_t shadow_class) {
  for (const struct addrinfo* entry = addrinfo; entry != NULL; entry = entry->ai_next) {
    __bastion_record(entry, entry, sizeof *entry, shadow_class);
    __bastion_record(entry->ai_addr, entry->ai_addr, entry->ai_addrlen, shadow_class);
    __bastion_record(entry->ai_canonname, entry->ai_canonname,
                     __bastion_string_size(entry->ai_canonname, UINT64_MAX), shadow_class);
  }
}

void __bastion_record_user(const void* passwd, uint64_t shadow_class) {
  const struct passwd* user = passwd;
  if (user == NULL) return;
  const char* texts[] = {user->pw_name, user->pw_passwd, user->pw_gecos, user->pw_dir,
                         user->pw_shell};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; ++i)
    __bastion_record(texts[i], texts[i], __bastion_string_size(texts[i], UINT64_MAX), shadow_class);
}

void __bastion_release(void* block) {
  if (table_exists()) __bastion_erase(block, malloc_usable_size(block));
}

// Once realloc has freed the old block, another thread may fill it and its shadow before the
// entries have moved. So here the block is moved by hand, with room to spare for one that keeps
// growing.
static void* move_among_threads(void* block, uint64_t old_size, uint64_t size) {
  if (size <= old_size && size >= old_size / 2) return block;
  const uint64_t roomy = old_size + (old_size / 4);
  void* moved = size > old_size && size < roomy ? malloc(roomy) : NULL;
  if (moved == NULL) moved = malloc(size);
  if (moved == NULL) return NULL;
  const uint64_t kept = size < old_size ? size : old_size;
  __builtin_memcpy(moved, block, kept);  // NOLINT(clang-analyzer-security.insecureAPI.*)
  __bastion_copy(moved, block, kept);
  __bastion_erase(block, old_size);
  free(block);
  return moved;
}

__attribute__((noinline)) void* __bastion_realloc(void* block, uint64_t size) {
  if (!table_exists() || block == NULL) return realloc(block, size);
  const uint64_t old_size = malloc_usable_size(block);
  if (size == 0) {
    __bastion_erase(block, old_size);
    return realloc(block, size);  // NOLINT(clang-analyzer-optin.portability.UnixAPI)
  }
  if (!__libc_single_threaded) return move_among_threads(block, old_size, size);

  // Only its address is used after the call, which the optimiser must not reason about.
  const char* volatile old = block;
  char* moved = realloc(block, size);
  const char* from = old;
  // NOLINTBEGIN(clang-analyzer-unix.Malloc)
  if (moved == NULL || moved == from) return moved;
  __bastion_copy(moved, from, size < old_size ? size : old_size);
  const bool overlaps = moved < from + old_size && from < moved + size;
  if (!overlaps) __bastion_erase(from, old_size);
  // NOLINTEND(clang-analyzer-unix.Malloc)
  return moved;
}
