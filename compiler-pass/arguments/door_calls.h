// The module's calls of doors, and the grade of each argument.
#pragma once

#include <vector>

#include "compiler-pass/arguments/protect.h"
#include "compiler-pass/arguments/tracking.h"

namespace bastion {

struct DoorCall {
  llvm::CallBase* call;
  std::unique_ptr<facts::BindingT> binding;
  // By parameter: whether its twin is bound. The others are constant or unchecked.
  std::map<unsigned, bool> bound;
};

// Grades every argument, taking into `slice` what must be tracked for it, and finishes the slice.
std::vector<DoorCall> GradeDoorCalls(llvm::Module& module, const LinkOptions& options,
                                     Tracking& slice);

// False if the module can call no door whose arguments would get shadow copies.
bool MayTrackArguments(const llvm::Module& module, const LinkOptions& options);

}  // namespace bastion
