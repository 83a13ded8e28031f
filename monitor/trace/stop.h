// What belongs to one stop of one thread: its registers, and its memory and stack as of that
// moment.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "monitor/contexts/snapshot.h"
#include "monitor/process/access_window.h"
#include "monitor/process/injector.h"
#include "monitor/trace/session.h"

namespace bastion::monitor {

// What a tracing thread uses again for each stop, so that a check allocates nothing.
struct StopBuffers {
  Waiter& waiter;
  Memory memory;
  Stack stack;
  std::vector<ReadPlan> plans = std::vector<ReadPlan>(4096);  // By a hash of rip and rsp.
};

class Stop {
 public:
  // Only one stop at a time may use the buffers. Throws TraceeGone.
  Stop(Session& session, Task& task, StopBuffers& buffers)
      : Stop(session, task, buffers, task.tracee.GetRegisters()) {}
  Stop(Session& session, Task& task, StopBuffers& buffers, const Registers& registers);
  Stop(const Stop&) = delete;
  Stop& operator=(const Stop&) = delete;

  // The module that holds the syscall instruction, or null.
  const Module* calling_module() const { return place != nullptr ? &place->module() : nullptr; }

  // Whether the graph must be refreshed before this stop is judged.
  bool NeedsNewGraph();
  // The stack as the unwinder finds it. It is unwound on first use.
  const Stack& UnwoundStack();
  // The same stack after the tests of forged_frames.h.
  const Stack& CheckedStack();
  Snapshot SnapshotWith(const Stack& stack) { return {call, stack, space.layout, memory, shadow}; }

  Session& session;
  Task& task;
  AddressSpace& space;
  const Registers registers;
  const Syscall call;        // Meaningless at a stop for a signal.
  const Place* const place;  // The code just before rip; null outside every module.
  Memory& memory;
  ShadowTable shadow;
  const Injector injector;
  AccessWindow window;

 private:
  enum class Progress : uint8_t { kNothing, kUnwound, kChecked };

  bool IsAcceptedByPartialGraph();

  Stack& stack_;
  std::optional<bool> needs_new_graph_;
  Progress progress_ = Progress::kNothing;
};

bool IsInLoader(const Frame& frame);

}  // namespace bastion::monitor
