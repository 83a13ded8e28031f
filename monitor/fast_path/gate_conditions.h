// Restates a check that has passed as comparisons, which the gate can repeat without the monitor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "monitor/contexts/snapshot.h"

namespace bastion::monitor {

struct GateOperand {
  enum class Kind : uint8_t { kConstant, kMemory, kThroughGs, kRegister, kShadowStackPointer };

  Kind kind;
  // The constant, a word's address or its offset from gs, or a register's number in machine code.
  uint64_t value;

  auto operator<=>(const GateOperand&) const = default;
};

// It holds if the two are equal in the bits of the mask.
struct GateCondition {
  GateOperand actual;
  GateOperand expected;
  uint64_t mask = UINT64_MAX;

  auto operator<=>(const GateCondition&) const = default;
};

// What the conditions need to know of the gate that will test them.
struct GateSetting {
  ProcessRange gate;  // Empty if the monitor will test them itself.
  ProcessAddress table;
  bool is_readable;  // The gate's code must then not hold the table's address.
  // A word in which the monitor counts the libraries that it has found unloaded.
  ProcessAddress unload_count;
};

// The path or socket address of a call, as it was checked.
struct CheckedPointee {
  GateOperand argument;
  std::string bytes;
};

struct GateConditions {
  std::vector<GateCondition> all;
  std::optional<CheckedPointee> pointee;
  std::string_view obstacle;  // If not empty, what else the check depended on.
};

// The conditions cover the call's number, the stack pointer, each return address, the hardware
// shadow stack, each frame's stamp, and each checked argument with its shadow copy. A path or an
// address must lie where it did, with the same bytes and the same entries.
GateConditions ConditionsOf(const Snapshot& snapshot, const Registers& registers,
                            const GateSetting& setting);

}  // namespace bastion::monitor
