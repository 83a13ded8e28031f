// --fast: once the monitor has passed a call, the same call from the same stack needs no stop.
//
// The monitor diverts libc's wrappers of a few hot calls to a gate, which is code that it
// writes into execute-only memory. Whenever it passes such a call, it adds a verdict to the gate:
// code that compares everything that the check depended on. If all comparisons of a verdict hold,
// the gate makes the call with its secret token, which the seccomp filter allows. Otherwise the
// call stops as usual, so only the monitor ever rejects one. See docs/fast-path.md.
#pragma once

#include <string_view>

#include "monitor/config/options.h"
#include "monitor/contexts/snapshot.h"
#include "monitor/process/address_space.h"
#include "monitor/process/injector.h"
#include "monitor/seccomp/filter.h"

namespace bastion::monitor {

// Maps a gate and diverts libc to it. If that is impossible, as in a process that already has
// threads, the calls simply go on stopping. When the last process with this gate has gone, the
// number of calls that passed through it is added to `total`.
void OpenGate(AddressSpace& space, const Injector& injector, const FilterSettings& settings,
              TokenPlace place, uint64_t& total);
// Makes every call stop again, for good. A seccomp filter that the program installs could read the
// tokens, so the gate is closed first.
void CloseGate(AddressSpace& space);

// Why the call at which a thread has stopped can get no verdict. Empty if it may.
std::string_view WhyGateCannotLearn(AddressSpace& space, const Options& options,
                                    const FilterSettings& settings, const Registers& registers);
// Tries to add a verdict for the snapshot's call, and says why the call had to stop. The call must
// have passed a check that recorded which arguments it compared.
std::string_view TeachGate(AddressSpace& space, const Registers& registers,
                           const Snapshot& snapshot);
// Ends the verdicts for stacks that pass through plugins, if a library has been unloaded.
void TellGateOfUnloads(AddressSpace& space);

// Moves a thread that a signal found in the gate to the same point in libc. The signal's frame then
// holds no token, and a call that restarts is checked afresh. Returns whether the thread was
// running the gate's own code.
bool LeaveGate(AddressSpace& space, Tracee tracee, Registers& registers);

// Whether any of the ranges holds a gate's code, or its copies of paths and addresses.
bool OverlapsGate(const AddressSpace& space, const RangeSet& ranges);

}  // namespace bastion::monitor
