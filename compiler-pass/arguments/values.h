// Questions about single values that both analyses ask.
#pragma once

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Instructions.h>

#include <optional>
#include <string>

#include "compiler-pass/arguments/library_models.h"

namespace bastion {

using Size = std::optional<uint64_t>;  // Of an access; none if it varies.

// Whether a value of this type can hold a pointer.
bool MayHoldPointer(const llvm::Type* type);

Size SizeOfAccess(const llvm::Module& module, llvm::Type* type);

// A constant, seen through the parameters of functions that have one caller.
Size ConstantOf(const llvm::Value* value);

// The size of an extent in one call, if it is a constant.
Size ConstantExtent(const llvm::CallBase& call, const Extent& extent);

// Whether a twin of this type fits in a machine word, or in two as a pair.
bool IsWord(const llvm::Type* type);
bool HasTwin(const llvm::Type* type);

// Whether an instruction's twin is the same operation on its operands' twins.
bool IsPure(const llvm::Instruction& instruction);

// What an address is computed from, through arithmetic and merges.
llvm::SmallSetVector<const llvm::Value*, 8> Ancestors(const llvm::Value* value);

// The origin of what a library call gives, in words.
std::string OutputOf(const llvm::CallBase& call);

}  // namespace bastion
