// Turns the command line that clang made for the linker into the one that lld gets.
#pragma once

#include <string>

#include "compiler-pass/driver/command.h"

namespace bastion::driver {

enum class OutputKind { kExecutable, kShared, kRelocatable };

struct LinkPlan {
  OutputKind kind = OutputKind::kExecutable;
  std::string output = "a.out";
  std::string dependency_file;  // Empty if none is written.
  Arguments linker;             // Without the output and without stripping.
  Arguments inputs;             // Words that may name input files, and -l options.
  bool strip = false;           // To be done once the policy, which needs the symbols, is made.
  bool only_prints = false;     // --version or --help.
};

// `arguments` has no response files left. Throws Error for an output that cannot be protected.
LinkPlan PlanLink(const Arguments& arguments);

}  // namespace bastion::driver
