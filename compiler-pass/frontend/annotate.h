// Writes SourceNotes into a unit's IR, in the form that compiler-pass/ir/annotations.h describes.
#pragma once

#include <llvm/IR/Module.h>

#include "compiler-pass/frontend/source_notes.h"

namespace bastion {

void Annotate(llvm::Module& module, const SourceNotes& notes);

}  // namespace bastion
