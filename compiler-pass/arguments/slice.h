// The sensitive variables: everything that the graded arguments are computed from, and their
// classes.
#pragma once

#include <llvm/ADT/EquivalenceClasses.h>

#include "compiler-pass/arguments/dependences.h"
#include "generated/source_facts_generated.h"

namespace bastion {

struct Grading {
  facts::Grade grade = facts::Grade::Unchecked;
  std::string reason;
  const llvm::Value* where = nullptr;
  bool closed_world = false;
};

class Slice {
 public:
  Slice(llvm::Module& module, PointsTo& points_to);

  // Grades an argument, or memory that one points to, and takes it in unless it is unchecked.
  Grading AddValue(llvm::Value* value);
  Grading AddMemory(StepId read);

  // Takes in the supports that are cheap, and numbers the classes. Nothing may be added after it.
  void Finish();

  Dependences& dependences() { return dependences_; }
  const std::vector<StepId>& steps() const { return order_; }
  bool Has(StepId id) const { return members_.contains(id); }
  bool Has(Step::Kind kind, const llvm::Value* value) const;
  // Whether an argument's value comes from it, rather than only an address on the way.
  bool IsSource(const llvm::Value* value) const;
  // Whether a parameter is handed down to a sensitive call while its caller waits.
  bool IsHandedDown(const llvm::Argument& parameter) const {
    return handed_down_.contains(&parameter);
  }

  // Writes that may reach a field without naming it, where the analysis goes by field. All of them
  // are instrumented, whether or not they are among the steps.
  const std::vector<uint32_t>& blind_writes() const { return blind_writes_; }
  // Whether a copy moves shadow entries, rather than being where its bytes' tracking begins.
  bool MovesEntries(uint32_t index);

  // The variables whose initial values are in the slice.
  std::vector<llvm::GlobalVariable*> Globals();

  uint8_t ClassOfRead(StepId read) const;
  uint8_t ClassOfWrite(uint32_t index) const;

 private:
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
  void AddBlindWrites();
  void JoinClasses();
  std::vector<CellId> TrackedCells(const Span& span);

  PointsTo& points_to_;
  Dependences dependences_;
  size_t accesses_ = 0;
  llvm::DenseSet<StepId> members_;
  llvm::DenseSet<StepId> sources_;
  llvm::DenseSet<const llvm::Argument*> handed_down_;
  std::vector<StepId> order_;
  std::vector<uint32_t> blind_writes_;
  llvm::DenseMap<ObjectId, bool> is_private_;
  llvm::EquivalenceClasses<CellId> groups_;
  llvm::DenseMap<CellId, uint8_t> classes_;
  llvm::DenseMap<uint32_t, uint8_t> write_classes_;
};

}  // namespace bastion
