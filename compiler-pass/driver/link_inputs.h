// What the inputs of a link bring into its output.
#pragma once

#include "compiler-pass/driver/bitcode_object.h"
#include "compiler-pass/driver/link_plan.h"

namespace bastion::driver {

// Leaves out shared libraries, and the start files and libgcc that clang adds to every link.
// An archive counts whole, whichever of its members are needed.
Contents ContentsOfInputs(const LinkPlan& plan);

}  // namespace bastion::driver
