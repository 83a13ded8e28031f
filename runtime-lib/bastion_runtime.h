// The runtime's entry points. The link-time pass inserts every call to them, and links this library
// into the module as bitcode with internal linkage.
//
// A "twin" is what a value should be: the same computation, done on shadow copies. Sizes of single
// values are 1 to 8 bytes, and narrow values are zero-extended.
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): this header is C too
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

// Maps the table and points gs at it, once. A library uses its host's table or none.
void __bastion_start(void);

// Single values.
void ctx_write_mem(const void* address, uint64_t size, uint64_t twin, uint64_t shadow_class);
// The same for 8 bytes, as a call that keeps the caller's registers. It makes the code smaller.
__attribute__((preserve_most)) void ctx_write_mem_word(const void* address, uint64_t twin,
                                                       uint64_t shadow_class);
// The twin of `value`, which was loaded from `address`. Each byte whose entry is missing or in
// another class comes out different from `value`'s.
uint64_t ctx_read_mem(const void* address, uint64_t size, uint64_t value, uint64_t shadow_class);

// A volatile variable may be written by another thread or a signal handler between an access and
// its shadow's. Writers announce themselves, and a reader that overlapped one takes its own value.
uint64_t __bastion_begin_write(const void* address);
void __bastion_end_write(const void* address, uint64_t size, uint64_t shadow_class,
                         uint64_t ticket);
uint64_t __bastion_begin_read(const void* address);
uint64_t __bastion_read_overlapped(const void* address, uint64_t ticket);

// Bindings. `record` is memory of the calling frame, of which only the shadow is used.
#define BASTION_DECLARE_BINDERS(X)                                          \
  void ctx_bind_mem_##X(const void* record, uint64_t twin, uint64_t value); \
  void ctx_bind_const_##X(const void* record, uint64_t value);
BASTION_DECLARE_BINDERS(1)
BASTION_DECLARE_BINDERS(2)
BASTION_DECLARE_BINDERS(3)
BASTION_DECLARE_BINDERS(4)
BASTION_DECLARE_BINDERS(5)
BASTION_DECLARE_BINDERS(6)
// For any parameter, from 0: execl and syscall take more than six.
void ctx_bind_mem(const void* record, uint64_t parameter, uint64_t twin, uint64_t value);
void __bastion_stamp(const void* return_slot, const void* record, uint64_t binding);
void __bastion_unstamp(const void* return_slot);

// A parameter's or result's twin crosses a call as its difference from the value, in one of the
// thread's slots. In a healthy program that is zero, so a signal or a library in between does no
// harm.
enum { BASTION_RESULT_SLOTS = 2, BASTION_PARAMETER_SLOTS = 62 };
void __bastion_post(uint64_t slot, uint64_t difference);
uint64_t __bastion_take(uint64_t slot);

// Ranges. A size with its top bit set, such as a failed read's, counts as 0; so does a null
// address. Entries for `address` from the bytes at `source`, which is the same unless the range is
// new.
void __bastion_record(const void* address, const void* source, uint64_t size,
                      uint64_t shadow_class);
void __bastion_fill(const void* address, uint64_t byte, uint64_t size, uint64_t shadow_class);
// Moves entries as memmove does bytes, the lack of one included. It never makes one.
void __bastion_copy(const void* address, const void* source, uint64_t size);
void __bastion_erase(const void* address, uint64_t size);
// Whether any byte differs from its entry, or lacks one of that class.
uint64_t __bastion_damaged(const void* address, uint64_t size, uint64_t shadow_class);

// What libc writes. A string's size includes its NUL, and is at most `limit`.
uint64_t __bastion_string_size(const char* text, uint64_t limit);
uint64_t __bastion_socket_length(const void* buffer, const uint32_t* length);  // 0 if one is null.
void* __bastion_pointer_at(void* const* cursor);                               // Null if that is.
void __bastion_record_strings(char* const* vector, uint64_t shadow_class);
void __bastion_record_addresses(const void* addrinfo, uint64_t shadow_class);
void __bastion_record_user(const void* passwd, uint64_t shadow_class);  // Its strings.
void __bastion_release(void* block);                                    // Before free.
void* __bastion_realloc(void* block, uint64_t size);

// Watched memory, which only a large program has. A byte that is not watched has no twin.
enum { BASTION_LARGEST_WATCHED = 1 << 16 };
void __bastion_watch(const void* address, uint64_t size);
void __bastion_keep_watching(const void* address, uint64_t size);  // Keeps the entries there are.
void __bastion_watch_strings(char* const* vector);
uint64_t __bastion_read_watched(const void* address, uint64_t size, uint64_t value);
uint64_t __bastion_watched_damaged(const void* address, uint64_t size);
// These come after a write, and change only the entries of watched bytes.
void __bastion_update(const void* address, uint64_t size, uint64_t twin);
__attribute__((preserve_most)) void __bastion_update_apart(
    const void* address, uint64_t size, uint64_t twin);  // Not inlined, for wide stores.
void __bastion_update_copied(const void* address, const void* source);  // One byte.
void __bastion_move_text(const void* address, const void* source, uint64_t size);
void __bastion_refresh(const void* address, uint64_t size, uint64_t damaged);
void __bastion_refresh_unsized(const void* address, uint64_t size);  // Up to the first unwatched.
void __bastion_refresh_given(const char* text, uint64_t limit);      // If it lies on the stack.
void __bastion_refresh_vector(const void* vector, uint64_t count, uint64_t size);
void __bastion_refresh_message(const void* header, uint64_t size);
// These come after a write that may also hit any field. Watched bytes stay watched.
void __bastion_move_struct(const void* address, const void* source, uint64_t size);
void __bastion_move_bytes(const void* address, const void* source, uint64_t size);
void __bastion_adopt(const void* address, uint64_t size);  // The bytes there are taken as meant.
void __bastion_adopt_zeros(const void* address, uint64_t size);

// A module cannot know which of its host's fields are tracked, so it records what it stores in any.
void __bastion_take_guests(void);  // Only then.
void __bastion_guest_write(const void* address, uint64_t size, uint64_t twin);

// Memory that a large program does not write alone.
void __bastion_mapped(const void* address, uint64_t size, uint64_t flags);
void __bastion_attached(const void* address, uint64_t segment);
void __bastion_unmapped(const void* address, uint64_t size);
void __bastion_disown(const void* address, uint64_t size);  // A library has filled it.

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

#ifdef __cplusplus
}
#endif
