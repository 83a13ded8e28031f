// Memory in a traced process that the program can read and only the monitor can write. The kernel
// is handed verified arguments from here, so that no other thread can change them after the check.
//
// It is a private read-only mapping in the table's window, which the guards keep as it is.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "monitor/process/injector.h"
#include "monitor/seccomp/filter.h"
#include "monitor/sys/memory.h"

namespace bastion::monitor {

// Maps zeros that the program cannot write at exactly this place, and says whether it could.
bool MapReadOnly(const Injector& injector, ProcessRange range);

class ReadOnlyArea {
 public:
  // The call that maps the area.
  static Syscall MappingCall();

  // Maps the area unless it is there already, and says whether it is there now.
  bool Map(const Injector& injector);
  ProcessRange range() const { return {base_, base_.value() != 0 ? kReadOnlyAreaSize : 0}; }
  // The child of a fork has the mapping, but none of the calls in progress.
  void ReleaseAll() { taken_.clear(); }

  // Room for one call's arguments; nothing if the area is full.
  std::optional<ProcessAddress> Take(uint64_t size);
  void Release(ProcessAddress room) { taken_.erase(room); }

 private:
  ProcessAddress base_;
  std::map<ProcessAddress, uint64_t> taken_;
};

}  // namespace bastion::monitor
