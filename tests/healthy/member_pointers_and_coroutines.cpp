// Indirect calls that C does not have: member pointers, virtual bases, covariant thunks,
// coroutines, a replaced operator new, and virtual functions that libstdc++.so calls.
// Flags: -std=c++20
#include <coroutine>
#include <cstdlib>
#include <exception>
#include <new>
#include <ostream>

#include "check.h"

void* operator new(size_t size) {
  MAP_AND_TOUCH(size + 1, PROT_READ);
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace {

struct Base {
  virtual ~Base() { MAP_AND_TOUCH(length, PROT_READ); }
  virtual Base* Grow() = 0;
  size_t length = 4096;
};
struct Left : virtual Base {
  void Map(int protection) { MAP_AND_TOUCH(length++, protection); }
};
struct Right : virtual Base {};
struct Both final : Left, Right {
  Both* Grow() override {
    MAP_AND_TOUCH(length *= 2, PROT_READ);
    return this;
  }
};

struct Sink : std::streambuf {
  int overflow(int character) override {
    MAP_AND_TOUCH(static_cast<size_t>(character), PROT_READ);
    return character;
  }
};

struct Task {
  struct promise_type {
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
  std::coroutine_handle<> handle;
};

Task MapInSteps(size_t length) {
  char name[] = "step-0";
  for (; name[5] < '3'; ++name[5], length += 4096) {
    co_await std::suspend_always{};
    MAP_AND_TOUCH(length, PROT_READ);
    CREATE_AND_CHMOD(name, 0640);
  }
}

}  // namespace

int main() {
  static thread_local Both for_this_thread;
  Base* volatile object = new Both;
  Base* (Base::* volatile grow)() = &Base::Grow;
  void (Both::* volatile map)(int) = &Left::Map;
  size_t Base::* volatile field = &Base::length;
  (object->*grow)()->*field += 4096;
  (dynamic_cast<Both*>(object)->*map)(PROT_READ);
  (for_this_thread.*map)(PROT_READ);
  delete object;

  Sink sink;
  std::ostream(&sink) << 42 << "text";

  const Task task = MapInSteps(4096);
  while (!task.handle.done()) task.handle.resume();
  task.handle.destroy();

  try {
    throw size_t{8192};
  } catch (size_t& length) {
    MAP_AND_TOUCH(++length, PROT_READ);
  }
  puts("ok");
  return 0;
}
