// Fields of static objects are written through references that the compiler works out.
#include "check.h"

namespace {

struct Empty {};
struct First : Empty {
  long length;
  int rest;
} first;

struct Returned {
  long length;
} returned;

struct Settings {
  int generation;
  long bound;
  long constructed;
  long local;
} settings;

struct Option {
  constexpr explicit Option(long& target) : place(&target) {}
  long* place;
};

long& bound = settings.bound;
Option option(settings.constructed);
long* volatile kept;

[[gnu::noinline]] void Keep(long& place) { kept = &place; }
[[gnu::noinline]] long& Length() { return returned.length; }

}  // namespace

int main(int argc, char**) {
  const long page = 4096L * argc;
  long& local = settings.local;
  Keep(first.length);
  *kept = page;
  Keep(bound);
  *kept = page;
  Keep(local);
  *kept = page;
  *option.place = page;
  Length() = page;
  MAP_AND_TOUCH(first.length, PROT_READ);
  MAP_AND_TOUCH(settings.bound, PROT_READ);
  MAP_AND_TOUCH(settings.local, PROT_READ);
  MAP_AND_TOUCH(settings.constructed, PROT_READ);
  MAP_AND_TOUCH(returned.length, PROT_READ);
  puts("ok");
}
