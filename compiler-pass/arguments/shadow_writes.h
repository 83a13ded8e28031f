// Keeps the shadow copies of the slice's memory: at each write, and from each variable's start.
#pragma once

#include "compiler-pass/arguments/twins.h"

namespace bastion {

class ShadowWriter {
 public:
  ShadowWriter(llvm::Module& module, PointsTo& points_to, Slice& slice, Twins& twins,
               Runtime& runtime)
      : module_(module), points_to_(points_to), slice_(slice), twins_(twins), runtime_(runtime) {}

  // Must come after all other instrumentation, since it replaces calls of realloc.
  void InstrumentWrites();

  // Starts the runtime before any of the module's code, and records the globals' initial values.
  void AddStartUp(const LinkOptions& options);

 private:
  void InstrumentStore(llvm::StoreInst& store, uint8_t shadow_class);
  void InstrumentEffect(uint32_t index, llvm::Instruction* after);
  llvm::Value* TargetOf(Builder& builder, llvm::CallBase& call, const Effect& effect);
  llvm::Value* SizeOf(Builder& builder, llvm::CallBase& call, const Effect& effect,
                      llvm::Value* target);
  void ReplaceResize(llvm::CallBase& call, const Effect& effect);
  void RecordInitialValue(Builder& builder, llvm::GlobalVariable& global, llvm::Value* address);
  void RecordPerThread(llvm::GlobalVariable& global);

  llvm::Module& module_;
  PointsTo& points_to_;
  Slice& slice_;
  Twins& twins_;
  Runtime& runtime_;
};

}  // namespace bastion
