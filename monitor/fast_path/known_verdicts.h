// Spares the monitor the unwinding and the look-ups for a call that a thread keeps making.
//
// A check that has passed is restated as comparisons, the same that the gate of --fast would make.
// At the next stop from there the monitor reads only the words that they name. If all hold, the
// contexts would pass the call again. If one fails, the call is checked in full.
#pragma once

#include <cstdint>
#include <vector>

#include "monitor/config/options.h"
#include "monitor/fast_path/gate_conditions.h"
#include "monitor/seccomp/filter.h"
#include "monitor/sys/tracee.h"

namespace bastion::monitor {

// The sensitive calls for which a stop does nothing but run the contexts, within their TokenLimits.
SyscallSet RepeatableCalls(const Options& options, const FilterSettings& settings);

// The verdicts of one thread. `epoch` must change whenever the monitor learns something about the
// process that could change one of them, and they are then forgotten.
class KnownVerdicts {
 public:
  // Whether a verdict holds for the call at which the thread has stopped with these registers.
  bool Passes(uint64_t epoch, Tracee thread, const Registers& registers, MemorySource& source,
              Memory& memory);

  // Counts a full check, and says whether its verdict is worth keeping. That costs as much as a few
  // checks, so a call whose arguments keep changing is tried ever more seldom.
  bool IsWorthLearning(const Registers& registers);
  // For a check that has passed, and has recorded which arguments it compared.
  void Learn(const Snapshot& snapshot, const Registers& registers, ProcessAddress table);

 private:
  // The calls of one number, from one instruction and stack pointer.
  struct CallSite {
    uint64_t number;
    uint64_t pc;
    uint64_t sp;
    uint64_t full_checks = 0;
    std::vector<std::vector<GateCondition>> verdicts;  // The newest last.
    ReadPlan plan;
  };

  CallSite* SiteOf(const Registers& registers);

  uint64_t epoch_ = 0;
  uint64_t full_checks_ = 0;
  std::vector<CallSite> sites_;
};

}  // namespace bastion::monitor
