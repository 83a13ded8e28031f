// Models of the printf and scanf families, read from their format strings.
#pragma once

#include "compiler-pass/analysis/library_models.h"

namespace bastion {

// None if the function is of neither family, or its format leaves unknown what it writes.
std::optional<Model> FormatModel(llvm::StringRef name, const llvm::CallBase& call);

}  // namespace bastion
