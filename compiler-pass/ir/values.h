// Questions about single values.
#pragma once

#include <llvm/IR/Instructions.h>

#include <optional>

namespace bastion {

using Size = std::optional<uint64_t>;  // Of an access; none if it varies.

// Whether a value of this type can hold a pointer.
bool MayHoldPointer(const llvm::Type* type);

// Whether a value of this type fits in a general register.
bool IsWord(const llvm::Type* type);

uint64_t SizeOfAccess(const llvm::Instruction& load_or_store);

// Whether an instruction's result depends on its operands alone.
bool IsPure(const llvm::Instruction& instruction);

// Where code that follows an instruction's or a parameter's definition goes.
llvm::Instruction* After(llvm::Value* definition);

// Whether a call may come between a value's definition and one of its uses. The value then rests
// in a saved register or a spill slot, where it can be changed.
bool MayCallBefore(const llvm::Use& use);

}  // namespace bastion
