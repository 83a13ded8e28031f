// Argument integrity, from analysis to instrumentation.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "generated/source_facts_generated.h"

namespace bastion {

struct LinkOptions {
  bool shared = false;  // The output is a library, whose callers are unknown.
  bool exports_all =
      false;  // It is a program that exports its symbols, but not to its own objects.
  bool track_files = false;  // The arguments of @files calls get shadow copies too.
  bool lock_table = false;   // A protection key guards the table.
  bool by_field = false;     // Analyse it as a large program, whatever its size.
  std::string runtime_path;
};

// Grades the arguments of every door that the module calls, inserts the calls that keep and bind
// their shadow copies, and links the runtime in. Adds the bindings and lookups to `facts`.
void ProtectArguments(llvm::Module& module, const LinkOptions& options, facts::SourceFactsT& facts);

}  // namespace bastion
