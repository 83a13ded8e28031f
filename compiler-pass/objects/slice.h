// The sensitive variables: everything that the graded arguments are computed from, and their
// classes.
#pragma once

#include <llvm/ADT/EquivalenceClasses.h>

#include "compiler-pass/arguments/tracking.h"
#include "compiler-pass/objects/dependences.h"

namespace bastion {

class Slice final : public Tracking {
 public:
  Slice(llvm::Module& module, PointsTo& points_to);

  CallGraph& calls() override { return points_to_; }
  Grading AddValue(llvm::Value* value) override;
  Grading AddPointee(const Pointee& pointee) override;
  void Finish() override;

  bool Has(const llvm::Value* value) const override { return Has(Step::kValue, value); }
  bool HasResult(const llvm::Function& function) const override {
    return Has(Step::kResult, &function);
  }
  bool IsSource(const llvm::Value* value) const override;
  bool IsHandedDown(const llvm::Argument& parameter) const override {
    return handed_down_.contains(&parameter);
  }
  ShadowRead ReadOf(llvm::LoadInst& load) override { return Describe(dependences_.ReadOf(load)); }
  ShadowRead ReadOf(const Pointee& pointee) override { return Describe(StepOf(pointee)); }
  void InstrumentWrites(Twins& twins, Runtime& runtime) override;  // In shadow_writes.cpp.
  // The stores and library calls that InstrumentWrites deals with.
  llvm::DenseSet<const llvm::Instruction*> Writers() const;

 private:
  bool Has(StepId id) const { return members_.contains(id); }
  bool Has(Step::Kind kind, const llvm::Value* value) const;
  StepId StepOf(const Pointee& pointee);
  ShadowRead Describe(StepId read) const;
  // Whether a copy moves shadow entries, rather than being where its bytes' tracking begins.
  bool MovesEntries(uint32_t index);
  void InstrumentEffect(uint32_t index, llvm::Instruction* after, Twins& twins, Runtime& runtime);

  // The variables whose initial values are in the slice.
  std::vector<llvm::GlobalVariable*> Globals();

  uint8_t ClassOfWrite(uint32_t index) const;

  // Everything that a step comes from and that `enter` lets in; none if that has more than `limit`
  // accesses to instrument.
  std::optional<std::vector<StepId>> Closure(StepId root, size_t limit,
                                             llvm::function_ref<bool(StepId)> enter);
  size_t Cost(StepId id) const;
  Grading Add(StepId root);
  Grading Judge(const std::vector<StepId>& closure, StepId root);
  void NoteHandedDown(StepId root);
  bool IsPrivate(ObjectId id);
  void Commit(const std::vector<StepId>& closure);
  void JoinClasses();
  std::vector<CellId> TrackedCells(const Span& span);

  llvm::Module& module_;
  PointsTo& points_to_;
  Dependences dependences_;
  size_t accesses_ = 0;
  llvm::DenseSet<StepId> members_;
  llvm::DenseSet<StepId> sources_;
  llvm::DenseSet<const llvm::Argument*> handed_down_;
  std::vector<StepId> order_;
  llvm::DenseMap<ObjectId, bool> is_private_;
  llvm::EquivalenceClasses<CellId> groups_;
  llvm::DenseMap<CellId, uint8_t> classes_;
  llvm::DenseMap<uint32_t, uint8_t> write_classes_;
};

}  // namespace bastion
