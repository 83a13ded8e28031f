// Checks the arguments of one call of a door against the evidence that the compiler left for them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "generated/source_facts_generated.h"
#include "metadata/doors.h"
#include "monitor/exec_promise.h"
#include "monitor/pointee_check.h"
#include "monitor/snapshot.h"

namespace bastion::monitor {

struct DoorCall {
  const Door& door;
  const facts::DoorUse& use;
  std::optional<ProcessAddress> record;  // The binding record, if the frame is stamped.
  bool through_c_library;                // No other code lies between the door and the kernel.
  Doubt doubt;
  // The calling module, if it logs damage; null for policy version 1 and for a derived policy.
  const Module* logging_module = nullptr;
  bool stamp_shows_damage = false;
};

struct ArgumentsResult {
  Verdict verdict;
  // Something that was verified lies in memory that another thread could still change.
  bool exposed = false;
  // What the child of this call must run.
  std::optional<ExecPromise> promise;
};

ArgumentsResult CheckDoorCall(const Snapshot& snapshot, const DoorCall& call);

// An argument's value as a report shows it.
std::string ShowValue(Shape shape, uint64_t value);

}  // namespace bastion::monitor
