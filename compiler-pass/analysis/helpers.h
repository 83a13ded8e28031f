// The program's own functions that the analysis understands at their call sites, so that one
// caller's memory is not confused with another's.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Instructions.h>

#include <optional>

namespace bastion {

class Helpers {
 public:
  struct Allocator {
    unsigned size;  // The parameter that gives the size of the block.
    // It cuts blocks from a pool, whose own code may write over them. Otherwise it is malloc's.
    bool is_pool = false;
    bool reuses = false;  // It hands blocks out again, and the analysis does not see them freed.
    llvm::StoreInst* cursor = nullptr;  // If it does the cutting itself: where it moves on.
  };
  // For a call of a function that only ever returns a new block.
  std::optional<Allocator> AllocatorOf(const llvm::CallBase& call);
  std::optional<Allocator> AllocatorOf(const llvm::Function& function);

  // For a call of a function that only ever returns a pointer into one of its arguments: that one.
  llvm::Value* ReturnedArgument(const llvm::CallBase& call);

 private:
  bool IsNewBlock(const llvm::Value& block, const llvm::Argument& size, Allocator& allocator);
  std::optional<unsigned> ReturnedParameter(const llvm::Function& function);

  llvm::DenseMap<const llvm::Function*, std::optional<Allocator>> allocators_;
  llvm::DenseMap<const llvm::Function*, std::optional<unsigned>> returned_;
};

}  // namespace bastion
