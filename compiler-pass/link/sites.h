// Describes the optimised module's functions and calls, and marks them for the driver to find.
#pragma once

#include <llvm/IR/Module.h>

#include "compiler-pass/ir/call_types.h"
#include "generated/source_facts_generated.h"

namespace bastion {

// Before optimisation: replaces KCFI's types with notes, so that no check is generated from them.
void NoteTypes(llvm::Module& module, const CallTypes& types);

// After it: completes `facts`, puts marks in the code and `facts` in its section.
void EmitFacts(llvm::Module& module, facts::SourceFactsT& facts);

// Removes the line tables that were made only so that the facts could name source lines.
void DropUnwantedDebugInfo(llvm::Module& module);

}  // namespace bastion
