// Memory in a traced process that the program can read and only the monitor can write. The kernel
// is handed verified arguments from here, so that no other thread can change them after the check.
//
// It is a private read-only mapping in the table's window, which the guards keep as it is.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "metadata/syscall_table.h"
#include "monitor/injector.h"
#include "monitor/memory.h"
#include "monitor/process_memory.h"

namespace bastion::monitor {

class Vault {
 public:
  static constexpr uint64_t kSize = uint64_t{16} << 20;  // Holds the largest execve.

  // The call that maps a vault.
  static Syscall MappingCall();

  // Maps the vault unless it is there already, and says whether it is there now.
  bool Map(const Injector& injector);
  ProcessRange range() const { return {base_, base_.value() != 0 ? kSize : 0}; }
  // The child of a fork has the mapping, but none of the calls in progress.
  void ReleaseAll() { taken_.clear(); }

  // Room for one call's arguments; nothing if the vault is full.
  std::optional<ProcessAddress> Take(uint64_t size);
  void Release(ProcessAddress room) { taken_.erase(room); }

 private:
  ProcessAddress base_;
  std::map<ProcessAddress, uint64_t> taken_;
};

// Copies of all that a call's arguments point to, laid out to be placed anywhere.
class PointeeCopies {
 public:
  PointeeCopies(const Syscall& call, const std::vector<Parameter>& parameters, Memory& memory);

  bool empty() const { return arguments_.empty(); }
  uint64_t size() const { return bytes_.size(); }
  // Points `call` at the copies, and returns the bytes that belong at `address`.
  std::vector<uint8_t> PlaceAt(ProcessAddress address, Syscall& call) const;

 private:
  uint64_t Append(const std::string& bytes);

  std::vector<uint8_t> bytes_;
  std::vector<uint64_t> pointers_;  // The offsets of the words in `bytes_` that hold an offset.
  std::map<size_t, std::optional<uint64_t>> arguments_;  // No offset if it could not be read.
};

}  // namespace bastion::monitor
