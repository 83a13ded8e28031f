// Inline assembly makes a call itself and writes arguments, and vector instructions copy them.
#define _GNU_SOURCE
#include <emmintrin.h>
#include <sys/syscall.h>

#include "check.h"

struct Request {
  size_t length;
  int protection;
  mode_t mode;
  char path[16];
};

static long protect_inline(void* area, size_t length, long protection) {
  long result = SYS_mprotect;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(area), "S"(length), "d"(protection)
                   : "rcx", "r11", "memory");
  return result;
}

static void use(const struct Request* request) {
  MAP_AND_TOUCH(request->length, request->protection);
  CREATE_AND_CHMOD(request->path, request->mode);
}

int main(void) {
  static _Alignas(4096) char page[4096];
  CHECK(protect_inline(page, sizeof page, PROT_READ) == 0);

  struct Request first = {4096, PROT_READ, 0600, "first"}, second = {8192, PROT_READ, 0640, "two"};
  __asm__("addq $4096, %0" : "+m"(first.length));
  use(&first);

  _mm_storeu_si128((__m128i*)&first, _mm_loadu_si128((const __m128i*)&second));
  const __m128i letters = _mm_loadu_si128((const __m128i*)second.path);
  _mm_storeu_si128((__m128i*)first.path, _mm_sub_epi8(letters, _mm_set_epi32(0, 0, 0, 0x202020)));
  use(&first);

  void *to = &second, *from = &first;
  size_t size = sizeof first;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
  use(&second);
  CHECK(second.path[0] == 'T');
  puts("ok");
  return 0;
}
