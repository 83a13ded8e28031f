// Finds the registers whose values the C library no longer needs once a system call has returned.
// The monitor may change those for the kernel, and need not stop again to change them back.
#pragma once

#include <bitset>

#include "metadata/module/module.h"

namespace bastion::monitor {

using ArgumentSet = std::bitset<6>;  // A bit for each argument of a system call.

// `end` is the address after a syscall instruction in `function`. A register that might be read,
// or whose fate is not clear within a few hundred instructions, is left out.
ArgumentSet DeadArgumentsAfter(const Module& module, FunctionIndex function, LinkAddress end);

}  // namespace bastion::monitor
