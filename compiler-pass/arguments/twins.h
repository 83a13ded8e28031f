// Twins: beside each value in the slice, the same computation on shadow copies.
#pragma once

#include "compiler-pass/arguments/runtime.h"
#include "compiler-pass/arguments/tracking.h"
#include "compiler-pass/link/tail_calls.h"

namespace bastion {

class Twins {
 public:
  Twins(Tracking& slice, Runtime& runtime, const CallSet& looping)
      : calls_(slice.calls()), slice_(slice), runtime_(runtime), looping_(looping) {}

  // Computes the twins of one function's values, and passes them to its callees and callers.
  void Build(llvm::Function& function);

  // The twin of a value, where the builder stands. A value outside the slice is its own.
  llvm::Value* At(Builder& builder, llvm::Value* value);
  // Whether a value differs from its twin, as an i1.
  llvm::Value* Differs(Builder& builder, llvm::Value* value);
  // Whether anything that a library call computes its results from was corrupted, as an i1.
  llvm::Value* InputsDamaged(llvm::CallBase& call, const Model& model);
  // An extent other than kPointedLength, in one call. `text` is the string of a kString.
  llvm::Value* SizeOf(Builder& builder, llvm::CallBase& call, const Extent& extent,
                      llvm::Value* text);

 private:
  llvm::Value* Compute(llvm::Instruction& instruction);
  llvm::Value* Repeat(Builder& builder, llvm::Instruction& instruction);
  llvm::Value* Load(Builder& builder, llvm::LoadInst& load);
  llvm::Value* Result(Builder& builder, llvm::CallBase& call);
  llvm::Value* Take(Builder& builder, llvm::Value* value, unsigned first_slot);
  void Post(Builder& builder, llvm::Value* value, unsigned first_slot);
  void PassArguments(llvm::CallBase& call);
  void PassResult(llvm::ReturnInst& exit);
  bool ReturnsAtOnce(const llvm::Value* value) const;
  bool MayCallBetween(llvm::Value* definition, const llvm::Instruction& use) const;

  struct Twin {
    llvm::Value* value;
    llvm::Instruction* ready;          // It is computed before this instruction.
    llvm::AllocaInst* kept = nullptr;  // Whose shadow holds it across calls.
  };

  CallGraph& calls_;
  Tracking& slice_;
  Runtime& runtime_;
  const CallSet& looping_;
  llvm::DenseMap<const llvm::Value*, Twin> twins_;
  llvm::DenseMap<const llvm::CallBase*, llvm::Value*> damaged_;
};

// Whether another thread or a signal handler may write what a load or store touches, with no lock.
bool MayRace(const llvm::Instruction& access);

// Calls `visit` with each word of a value that has a twin, and that word's offset in memory.
void ForEachWord(
    Builder& builder, llvm::Value* value,
    llvm::function_ref<void(unsigned index, llvm::Value* word, uint64_t offset)> visit);

}  // namespace bastion
