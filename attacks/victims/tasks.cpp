// A correct C++ program for counterfeit objects: it runs a list of tasks by their virtual method.
// Only an administrator's list has one that starts a program.
#include <array>

#include "victim.h"

struct Task {
  virtual ~Task() = default;
  virtual void Run() = 0;
};

struct Greeting : Task {
  void Run() override { puts("hello"); }
};

struct Launch : Task {
  explicit Launch(const char* program) { snprintf(path, sizeof path, "%s", program); }
  void Run() override { execl(path, path, nullptr); }

  char path[32];
};

std::array<Task*, 8> tasks;
NAMED char launch_vtable[sizeof(void*)];  // What a leak would tell the attacker.

int main(int argc, char** argv) {
  int count = 0;
  tasks[count++] = new Greeting;
  for (int i = 1; i < argc && i < 4; ++i) tasks[count++] = new Launch(argv[i]);
  tasks[count++] = new Greeting;
  const Launch sample("");
  memcpy(launch_vtable, static_cast<const void*>(&sample), sizeof launch_vtable);
  char line[8];
  Pause(line, sizeof line);
  for (int i = 0; i < count; ++i) tasks[i]->Run();
  return 0;
}
