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
  enum class Kind : uint8_t {
    kConstant,
    kMemory,    // The word at the address `value`.
    kRegister,  // The one with the number `value` in machine code.
    kShadowStackPointer,
    // Only a gate's conditions have the kinds from here on.
    kThroughGs,    // The word at the offset `value` from gs.
    kPastPointer,  // The register `pointer`, plus `value`.
    kPointee,      // The word at that address.
    kEntry,        // The word `value` bytes past the shadow value of what `pointer` points to.
  };

  Kind kind;
  uint64_t value;
  uint8_t pointer = 0;
  ProcessAddress table;  // For an entry. If it is 0, the table is reached through gs.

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
// address must have the same bytes and the same entries. A gate lets most lie anywhere.
GateConditions ConditionsOf(const Snapshot& snapshot, const Registers& registers,
                            const GateSetting& setting);

}  // namespace bastion::monitor
