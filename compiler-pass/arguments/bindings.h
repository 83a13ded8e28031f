// Binds arguments to their calls, in the calling frame, for the monitor to find.
#pragma once

#include "compiler-pass/arguments/door_calls.h"
#include "compiler-pass/arguments/twins.h"

namespace bastion {

// Binds each door's arguments, and adds the bindings to `facts`.
void BindDoorCalls(std::vector<DoorCall> calls, Twins& twins, Runtime& runtime,
                   facts::SourceFactsT& facts);

// Stamps each call that hands a sensitive value down, so that the monitor can tell a frame that
// really passed it on from one that was made up.
void BindCallers(llvm::Module& module, Tracking& slice, const CallSet& looping, Runtime& runtime,
                 facts::SourceFactsT& facts);

}  // namespace bastion
