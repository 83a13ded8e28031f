// The use-def graph that slices are taken from, built as it is explored.
#pragma once

#include "compiler-pass/objects/points_to.h"

namespace bastion {

using StepId = uint32_t;

// One step on a value's way from its origins to an argument.
struct Step {
  enum Kind : uint8_t {
    kValue,   // An instruction's result or a parameter.
    kResult,  // What a function returns.
    kRead,    // The memory that a load, a copy, a library function or the kernel reads.
    kCell,
    kWrite,
  };
  Kind kind;
  llvm::Value* value = nullptr;  // The value, or the function.
  uint32_t index = 0;            // The cell, or the write.
  std::vector<CellId> cells;     // What a read touches.
  bool read_only = false;        // A read of nothing but constants.
  Doubt doubt;                   // Why a read or a value has no twin.

  // Set by Dependences::Expand.
  bool expanded = false;
  std::vector<StepId> sources;  // Where its value comes from.
  // What decides where that is read from, and what a library computes it from. These are protected
  // if that is cheap, and do not change a grade.
  std::vector<StepId> supports;
  std::vector<CellId> same_class;  // For a cell, those whose entries may end up in it.
  std::string input;               // Not empty if the value enters the program here: how.
  const llvm::Value* where = nullptr;

  // Whether a read goes to the shadow table.
  bool IsChecked() const { return doubt.kind == Doubt::kNone && !read_only && !cells.empty(); }
};

class Dependences {
 public:
  Dependences(llvm::Module& module, PointsTo& points_to);

  StepId OfValue(llvm::Value* value);
  StepId OfRead(NodeId address, Size size);
  std::optional<StepId> Find(Step::Kind kind, uint64_t key) const;

  // The reads that an instruction makes.
  StepId ReadOf(llvm::LoadInst& load);
  StepId ReadOf(const Write& copy) { return OfRead(copy.source, copy.size); }
  StepId ReadOf(llvm::CallBase& call, const ModelInput& input);

  const Step& Expand(StepId id);
  const Step& step(StepId id) const { return steps_[id]; }
  // The cells that a write may touch.
  std::vector<CellId> CellsOf(const Span& span);
  const Span& SpanOfWrite(uint32_t index) const { return write_spans_[index]; }

 private:
  std::pair<StepId, bool> Intern(Step::Kind kind, uint64_t key);
  StepId OfIndex(Step::Kind kind, uint32_t index);
  StepId OfResult(llvm::Function& function);
  void Depend(std::vector<StepId>& on, llvm::Value* value);
  void ExpandParameter(Step& step, llvm::Argument& parameter);
  void ExpandCall(Step& step, llvm::CallBase& call);
  void ExpandValue(Step& step);
  void ExpandCell(Step& step);
  void ExpandWrite(Step& step);
  void AddInputs(Step& step, llvm::CallBase& call, const Model& model);
  std::vector<CellId> CopiedInto(CellId target, const Write& copy);

  llvm::Module& module_;
  PointsTo& points_to_;
  Memory& memory_;
  std::deque<Step> steps_;
  llvm::DenseMap<std::pair<unsigned, uint64_t>, StepId> ids_;
  std::vector<Span> write_spans_;
  llvm::DenseMap<CellId, std::vector<uint32_t>> cell_writers_;
  llvm::DenseMap<ObjectId, std::vector<uint32_t>> object_writers_;
};

bool IsCopy(const Write& write);

}  // namespace bastion
