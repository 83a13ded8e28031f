// Reads a unit's syntax tree into SourceNotes.
#pragma once

#include <memory>

#include "compiler-pass/frontend/source_notes.h"

namespace clang {
class ASTConsumer;
}

namespace bastion {

// The consumer must run before clang's code generator.
std::unique_ptr<clang::ASTConsumer> MakeSourceReader(SourceNotes& notes);

}  // namespace bastion
