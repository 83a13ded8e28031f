// The sensitive variables of a large program. It asks no points-to analysis, which there would find
// that everything points at everything: see "Large programs" in docs/arguments.md.
#pragma once

#include <variant>

#include "compiler-pass/fields/field_writes.h"

namespace bastion {

class FieldSlice final : public Tracking {
 public:
  FieldSlice(llvm::Module& module, World world);

  CallGraph& calls() override { return calls_; }
  bool takes_guests() override { return calls_.may_open(); }
  Grading AddValue(llvm::Value* value) override;
  Grading AddPointee(const Pointee& pointee) override;
  void Finish() override;

  bool Has(const llvm::Value* value) const override { return members_.contains(value); }
  bool HasResult(const llvm::Function& function) const override { return Has(&function); }
  bool IsSource(const llvm::Value* value) const override { return sources_.contains(value); }
  bool IsHandedDown(const llvm::Argument& parameter) const override {
    return handed_down_.contains(&parameter);
  }
  ShadowRead ReadOf(llvm::LoadInst& load) override;
  ShadowRead ReadOf(const Pointee& pointee) override;
  void InstrumentWrites(Twins& twins, Runtime& runtime) override;

  // Whether the module is a library that calls functions which may be its host's.
  bool IsGuest() const { return cells_.has_host(); }
  // Leaves these stores and calls to another slice, which tracks the guest's own arguments.
  void Leave(llvm::DenseSet<const llvm::Instruction*> writers) { left_ = std::move(writers); }

 private:
  // How a load gets its twin, and what that takes.
  struct Read {
    bool is_constant = false;
    std::vector<Slot> slots;     // If it is of cells.
    std::optional<Trace> trace;  // If it is of a buffer.
    std::string doubt;           // If it has none.
    const llvm::Value* where = nullptr;
  };
  // A function stands for its result.
  using Step = std::variant<llvm::Value*, Slot, const FieldWrite*>;
  struct Walk;

  // In steps of following a pointer.
  static constexpr size_t kMostForPointee = 4000;
  static constexpr size_t kMostForNumber = 400;

  // reads.cpp
  const Read& Classify(llvm::LoadInst& load);
  void ClassifyBuffer(llvm::LoadInst& load, Read& read);
  bool IsLoose(const Holder& holder);
  bool IsLoose(const Origins& origins);
  bool IsLoose(const Trace& trace);
  bool IsPrivate(const Origins& origins);

  size_t Cost(const Step& step);
  void Expand(const Step& step, Walk& walk);
  void ExpandValue(llvm::Value* value, Walk& walk);
  void ExpandWrite(const FieldWrite& write, Walk& walk);
  void Run(Walk& walk, size_t budget);
  void Commit(const Walk& walk, bool is_source);
  Kept Keeping();
  void Track(const Holder& holder);
  void Watch(const Trace& trace, bool is_pointee);

  llvm::Module& module_;
  Structs structs_;
  TypedCalls calls_;
  Spots spots_;
  Cells cells_;
  Buffers buffers_;

  std::map<const llvm::LoadInst*, Read> reads_;
  std::map<const llvm::Value*, Grading> gradings_;
  llvm::DenseSet<const llvm::Value*> members_;
  llvm::DenseSet<const llvm::Value*> sources_;
  llvm::DenseSet<const llvm::Argument*> handed_down_;
  llvm::SetVector<llvm::Value*> supports_;
  llvm::SetVector<const FieldWrite*> buffer_writes_;
  std::map<Holder, uint8_t> classes_;  // Of the cells that are tracked.
  llvm::DenseSet<const llvm::Instruction*> left_;
  unsigned class_count_ = 0;
  size_t unnamed_reads_ = 0;
  bool watches_bytes_ = false;  // Then any store that names nothing may hit watched memory.
};

}  // namespace bastion
