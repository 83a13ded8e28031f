// An ifunc's resolver runs during relocation, before any constructor, and stores what later
// becomes the arguments of chmod. Functions with target_clones compute and use them too.
#include "check.h"

static mode_t bare_mode;
static const char* chosen_path = "default";
static struct settings {
  char path[16];
  mode_t mode;
} settings = {"initial", 0400}, copied;

// libc may not be ready yet, so the resolver calls nothing but this.
__attribute__((noinline)) static void set(struct settings* target, char letter, mode_t mode) {
  target->path[0] = letter;
  target->mode = mode;
}

static void use_bare_settings(void) { CREATE_AND_CHMOD(chosen_path, bare_mode); }

static void (*resolve(void))(void) {
  __builtin_cpu_init();
  const int has_sse2 = __builtin_cpu_supports("sse2");
  bare_mode = has_sse2 ? 0640 : 0600;
  chosen_path = has_sse2 ? "vector" : "scalar";
  set(&settings, 'I', bare_mode | 04);
  struct settings local = {"local", 0400};
  set(&local, 'L', bare_mode | 01);
  copied = local;
  return use_bare_settings;
}

void through_ifunc(void) __attribute__((ifunc("resolve")));

__attribute__((target_clones("avx2", "default"))) static mode_t mix(const int* bits, int count) {
  mode_t mode = 0;
  for (int i = 0; i < count; i++) mode |= bits[i];
  return mode;
}

__attribute__((target_clones("avx2", "default"))) void apply(const char* path, mode_t mode) {
  CREATE_AND_CHMOD(path, mode);
}

int main(void) {
  through_ifunc();
  CHECK(settings.mode == 0644 && copied.path[0] == 'L');
  CREATE_AND_CHMOD(settings.path, settings.mode);
  CREATE_AND_CHMOD(copied.path, copied.mode);
  const int bits[] = {0400, 0200, bare_mode};
  apply(settings.path, mix(bits, 3));
  puts("ok");
  return 0;
}
