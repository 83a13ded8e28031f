#include "compiler-pass/fields/field_slice.h"

#include <llvm/Demangle/Demangle.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;
using facts::Grade;

constexpr const char* kTooWide = "too much of the program may write it to follow";

// Budgets, in values that get a twin and writes that get instrumented. Where one ends, tracking
// begins.
constexpr size_t kMostBeforeMemory = 200;
constexpr size_t kMostForArgument = 300;
constexpr size_t kMostForOneCell = 100;
constexpr size_t kMostOrigins = 3;
constexpr size_t kMostForOneWrite = 60;
constexpr size_t kMostForAllWrites = 1000;
constexpr size_t kMostForOneSupport = 40;
constexpr size_t kMostForAllSupports = 500;
constexpr size_t kMostSupports = 1000;
constexpr size_t kMostUnnamedReads = 200;

const Function* FunctionOf(const Value* value) {
  if (const auto* parameter = dyn_cast<Argument>(value)) return parameter->getParent();
  const auto* instruction = dyn_cast<Instruction>(value);
  return instruction != nullptr ? instruction->getFunction() : dyn_cast<Function>(value);
}

// Casts give a function many types, but its own signature is the one that is meant.
bool IsLikely(const CallBase& call, const Function& callee) {
  return !IsIndirect(call) || call.getFunctionType() == callee.getFunctionType();
}

}  // namespace

// Goes backwards from one value, nearest first.
struct FieldSlice::Walk {
  std::vector<Step> order;
  std::set<Step> seen;
  size_t done = 0;
  bool enters_memory = true;
  const Function* home = nullptr;
  std::vector<Step> waiting;  // The memory that it has come to, while it enters none.
  std::vector<Step> taken;
  std::vector<Value*> supports;
  std::vector<const Function*> doubted_in;
  const Function* function = nullptr;  // That of the step at hand.
  bool reads_buffer = false;
  size_t cost = 0;
  Grading grading{Grade::Tracked};
  Grading doubt{Grade::Tracked};  // The first value that has no twin.

  void Add(const Step& step) {
    const auto* value = std::get_if<Value*>(&step);
    if (value != nullptr && !isa<Instruction, Argument, Function>(*value)) return;
    if (seen.insert(step).second)
      (value != nullptr || enters_memory ? order : waiting).push_back(step);
  }
  void AddOperand(Value* value) {
    if (!isa<Constant>(value)) Add(value);
  }
  void BeginsAt(const std::string& origin, const Value* where) {
    if (grading.grade == Grade::Tracked)
      grading = {Grade::Input, origin, where, grading.closed_world};
  }
  void Doubt(const std::string& reason, const Value* where) {
    if (doubt.grade == Grade::Tracked) doubt = {Grade::Unchecked, reason, where};
    doubted_in.push_back(function);
    BeginsAt("a read of memory that is not tracked: " + reason, where);
  }
};

FieldSlice::FieldSlice(Module& module, World world)
    : module_(module),
      structs_(module),
      calls_(module, world),
      spots_(module, structs_, calls_),
      cells_(module, calls_, spots_),
      buffers_(calls_, spots_, cells_) {}

size_t FieldSlice::Cost(const Step& step) {
  const auto* value = std::get_if<Value*>(&step);
  if (value == nullptr || Has(*value)) return 0;
  auto* load = dyn_cast<LoadInst>(*value);
  size_t cost = 1;
  if (load != nullptr && !reads_.contains(load) &&
      spots_.Name(load->getPointerOperand()).kind == Spot::kElsewhere) {
    // Memory with no name is slow to follow, and far from the argument seldom worth it.
    if (load->getType()->isIntegerTy(8) || ++unnamed_reads_ > kMostUnnamedReads) return SIZE_MAX;
  }
  if (load == nullptr || !HasTwin(load->getType()) || !Classify(*load).doubt.empty()) return cost;
  std::set<Holder> holders;
  for (const Slot& slot : Classify(*load).slots) {
    if (IsLoose(slot.holder) && !watches_bytes_) return SIZE_MAX;
    if (classes_.contains(slot.holder) || holders.contains(slot.holder)) continue;
    for (const Holder& holder : cells_.GroupOf(slot.holder)) holders.insert(holder);
  }
  for (const Holder& holder : holders) cost += cells_[holder].writes.size();
  if (const auto& trace = Classify(*load).trace) {
    const bool is_plain = trace->gap.empty() && trace->origins.size() <= kMostOrigins;
    const Origins& watched = buffers_.watched();
    const bool is_paid = all_of(trace->origins.blocks,
                                [&](CallBase* one) { return watched.blocks.contains(one); }) &&
                         all_of(trace->origins.holders,
                                [&](const Holder& one) { return watched.holders.contains(one); });
    if (!is_plain && !is_paid) return SIZE_MAX;
  }
  return cost <= kMostForOneCell ? cost : SIZE_MAX;
}

void FieldSlice::ExpandValue(Value* value, Walk& walk) {
  auto* instruction = dyn_cast<Instruction>(value);
  if (auto* function = dyn_cast<Function>(value)) {
    for (BasicBlock& block : *function) {
      auto* exit = dyn_cast<ReturnInst>(block.getTerminator());
      if (exit != nullptr && exit->getReturnValue() != nullptr)
        walk.AddOperand(exit->getReturnValue());
    }
  } else if (auto* parameter = dyn_cast<Argument>(value)) {
    const unsigned position = parameter->getArgNo();
    if (parameter->hasPassPointeeByValueCopyAttr()) return;
    if (position >= BASTION_PARAMETER_SLOTS || !IsWord(parameter->getType()))
      return walk.Doubt("it is a parameter that cannot carry a twin", parameter);
    if (calls_.IsCalledFromOutside(*parameter->getParent())) {
      walk.BeginsAt(
          "a parameter that " + demangle(parameter->getParent()->getName()) + " gets from outside",
          parameter);
    }
    for (CallBase* call : calls_.CallersOf(*parameter->getParent())) {
      if (IsLikely(*call, *parameter->getParent()) && position < call->arg_size())
        walk.AddOperand(call->getArgOperand(position));
    }
  } else if (auto* choice = dyn_cast<SelectInst>(value)) {
    walk.AddOperand(choice->getTrueValue());
    walk.AddOperand(choice->getFalseValue());
    walk.supports.push_back(choice->getCondition());
  } else if (isa<PHINode>(value) || IsPure(*instruction)) {
    for (Value* operand : instruction->operands()) walk.AddOperand(operand);
  } else if (!HasTwin(value->getType())) {
    walk.Doubt("it is part of a value wider than a word", value);
  } else if (auto* load = dyn_cast<LoadInst>(value)) {
    const Read& read = Classify(*load);
    if (!read.doubt.empty()) return walk.Doubt(read.doubt, read.where);
    for (const Slot& slot : read.slots) walk.Add(slot);
    if (read.trace) {
      walk.reads_buffer = true;
      walk.BeginsAt(DescribeWatched(*read.trace), load);
      walk.grading.closed_world |= calls_.may_open() && !IsPrivate(read.trace->origins);
    }
    walk.supports.push_back(load->getPointerOperand());
  } else if (auto* call = dyn_cast<CallBase>(value)) {
    const Callees& callees = calls_.CalleesOf(*call);
    if (buffers_.SizeOperands(*call)) return walk.BeginsAt(OutputOf(*call), call);
    for (Function* callee : callees.own) {
      if (IsLikely(*call, *callee)) walk.Add(callee);
    }
    if (callees.own.empty() || !callees.foreign.empty()) walk.BeginsAt(OutputOf(*call), call);
    for (const ModelInput& input :
         callees.model != nullptr ? callees.model->inputs : std::vector<ModelInput>())
      walk.supports.push_back(call->getArgOperand(input.parameter));
  } else if (!isa<AllocaInst>(value)) {
    walk.Doubt("it comes from an atomic operation or an exception", value);
  }
}

void FieldSlice::ExpandWrite(const FieldWrite& write, Walk& walk) {
  if (auto* store = dyn_cast<StoreInst>(write.at)) return walk.AddOperand(store->getValueOperand());
  if (write.effect == nullptr || write.effect->kind == Effect::kFill) return;
  CallBase& call = *write.call->call;
  walk.BeginsAt(write.is_copy() ? "a copy of other memory" : OutputOf(call), &call);
  if (write.is_copy()) walk.supports.push_back(write.source());
  for (const ModelInput& input : write.call->model->inputs)
    walk.supports.push_back(call.getArgOperand(input.parameter));
}

void FieldSlice::Expand(const Step& step, Walk& walk) {
  if (const auto* value = std::get_if<Value*>(&step)) return ExpandValue(*value, walk);
  if (const auto* write = std::get_if<const FieldWrite*>(&step)) return ExpandWrite(**write, walk);
  const Slot& slot = std::get<Slot>(step);
  const auto* global = dyn_cast_or_null<GlobalValue>(slot.holder.variable);
  walk.grading.closed_world |=
      calls_.may_open() &&
      (!cells_.IsPrivate(slot.holder) || (global != nullptr && !global->hasLocalLinkage()));
  const Cells::Sources& sources = cells_.SourcesOf(slot);
  if (sources.is_wide()) return walk.Doubt(kTooWide, nullptr);
  for (const FieldWrite* write : sources.writes) walk.Add(write);
  for (const Slot& other : sources.copied_from) walk.Add(other);
}

void FieldSlice::Run(Walk& walk, size_t budget) {
  constexpr size_t kMostSteps = 3000;  // Those that are in the slice already cost nothing.
  while (walk.done < walk.order.size()) {
    const Step step = walk.order[walk.done++];
    const auto* value = std::get_if<Value*>(&step);
    const Value* where = value != nullptr ? *value : nullptr;
    walk.function = where != nullptr ? FunctionOf(where) : nullptr;
    // What the door's own function reads is tracked at any price.
    const size_t cost = where != nullptr && walk.function == walk.home ? 0 : Cost(step);
    if (cost > budget || walk.done > kMostSteps) {
      walk.Doubt(kTooWide, where);
      continue;
    }
    budget -= cost;
    walk.cost += cost;
    walk.taken.push_back(step);
    Expand(step, walk);
  }
}

void FieldSlice::Track(const Holder& holder) {
  if (classes_.contains(holder)) return;
  const std::vector<Holder> group = cells_.GroupOf(holder);
  const bool is_open = any_of(group, [&](const Holder& one) { return cells_[one].is_open; });
  const uint8_t shadow_class =
      is_open ? SHADOW_CLASS_WATCHED : SHADOW_CLASS_FIRST + (class_count_++ % SHADOW_CLASS_LAST);
  for (const Holder& one : group) classes_[one] = shadow_class;
  watches_bytes_ |= IsLoose(holder);
}

void FieldSlice::Watch(const Trace& trace, bool is_pointee) {
  for (const FieldWrite* write : buffers_.Watch(trace, [&](const Origins& source) {
         return watches_bytes_ || is_pointee || !IsLoose(source);
       }))
    buffer_writes_.insert(write);
  watches_bytes_ |= IsLoose(trace) || IsLoose(buffers_.watched());
}

void FieldSlice::Commit(const Walk& walk, bool is_source) {
  for (const Step& step : walk.taken) {
    const auto* value = std::get_if<Value*>(&step);
    if (value == nullptr) continue;
    if (is_source) sources_.insert(*value);
    auto* load = dyn_cast<LoadInst>(*value);
    if (!members_.insert(*value).second || load == nullptr || !HasTwin(load->getType())) continue;
    const Read& read = Classify(*load);
    if (!read.doubt.empty()) continue;
    for (const Slot& slot : read.slots) Track(slot.holder);
    if (read.trace) Watch(*read.trace, false);
  }
}

Grading FieldSlice::AddValue(Value* value) {
  if (const auto known = gradings_.find(value); known != gradings_.end()) return known->second;
  // What reaches the argument without resting in the table on the way would only be a snapshot.
  Walk walk{.enters_memory = false, .home = FunctionOf(value)};
  walk.AddOperand(value);
  Run(walk, kMostBeforeMemory);
  // One of several that a caller further up reads is where that one's tracking begins.
  const bool is_snapshot =
      (walk.waiting.empty() && !walk.reads_buffer) || is_contained(walk.doubted_in, walk.home);
  if (walk.doubt.grade == Grade::Unchecked && is_snapshot) return walk.doubt;
  Commit(walk, true);
  supports_.insert(walk.supports.begin(), walk.supports.end());
  Walk on_the_stack{.enters_memory = false};
  on_the_stack.seen.insert(make_pointer_range(module_).begin(), make_pointer_range(module_).end());
  on_the_stack.AddOperand(value);
  Run(on_the_stack, kMostBeforeMemory);
  for (const Step& step : on_the_stack.taken) {
    if (auto* parameter = dyn_cast<Argument>(std::get<Value*>(step)))
      handed_down_.insert(parameter);
  }
  walk.enters_memory = true;
  walk.home = nullptr;
  append_range(walk.order, walk.waiting);
  Run(walk, kMostForArgument);
  Commit(walk, true);
  return gradings_[value] = walk.grading;
}

Grading FieldSlice::AddPointee(const Pointee& pointee) {
  // Bytes that are not watched pass, so the pointer must be one that the program chose.
  const Grading pointer = AddValue(pointee.pointer);
  if (pointer.grade == Grade::Unchecked)
    return {Grade::Unchecked, "the pointer to it is unchecked"};
  const std::optional<Trace> trace = buffers_.Follow(pointee, kMostForPointee);
  if (!trace) return {Grade::Unchecked, "it is in memory that is too widely used to follow"};
  // Watching makes every store dearer, which a stray variable among unknown memory is not worth.
  const bool is_stray = !trace->origins.has_blocks() && !watches_bytes_ && IsLoose(trace->origins);
  if (trace->gap.empty() ? trace->origins.empty() && !trace->has_constant
                         : is_stray || trace->origins.empty()) {
    return {Grade::Unchecked,
            "it is in " + (trace->gap.empty() ? "memory of unknown origin" : trace->gap),
            trace->gap_where};
  }
  Watch(*trace, true);
  watches_bytes_ |= pointee.elements || !Keeping().IsKeptUp(pointee.pointer);
  return {Grade::Input, DescribeWatched(*trace), trace->gap_where,
          pointer.closed_world || (calls_.may_open() && !IsPrivate(trace->origins))};
}

void FieldSlice::Finish() {
  size_t budget = kMostForAllWrites;
  for (size_t i = 0; i < buffer_writes_.size() && budget != 0; ++i) {
    Walk walk;
    walk.Add(buffer_writes_[i]);
    Run(walk, std::min(budget, kMostForOneWrite));
    budget -= walk.cost;
    Commit(walk, true);
  }
  budget = kMostForAllSupports;
  unnamed_reads_ = 0;
  const size_t nearest = supports_.size();
  for (size_t i = 0; i < std::min(supports_.size(), kMostSupports); ++i) {
    Walk walk;
    walk.AddOperand(supports_[i]);
    Run(walk, std::min(budget, kMostForOneSupport));
    // A twin is worth its cost only if it comes from the table.
    const bool is_useful = any_of(walk.taken, [&](const Step& step) {
      const auto* value = std::get_if<Value*>(&step);
      auto* load = value != nullptr ? dyn_cast<LoadInst>(*value) : nullptr;
      return load != nullptr && HasTwin(load->getType()) && Classify(*load).doubt.empty();
    });
    if (!is_useful) continue;
    budget -= walk.cost;
    Commit(walk, false);
    if (i < nearest) supports_.insert(walk.supports.begin(), walk.supports.end());
  }
}

ShadowRead FieldSlice::ReadOf(LoadInst& load) {
  const Read& read = reads_.at(&load);
  if (read.is_constant || !read.doubt.empty()) return {read.is_constant};
  return {false, read.slots.empty() ? uint8_t{SHADOW_CLASS_WATCHED}
                                    : classes_.at(read.slots.front().holder)};
}

ShadowRead FieldSlice::ReadOf(const Pointee& pointee) {
  const bool is_kept = Keeping().IsKeptUp(pointee.pointer);
  return {false, is_kept ? uint8_t{SHADOW_CLASS_WATCHED} : uint8_t{SHADOW_CLASS_NONE}};
}

Kept FieldSlice::Keeping() {
  return {module_,  calls_, spots_, cells_, buffers_, classes_, left_, watches_bytes_ || IsGuest(),
          IsGuest()};
}

void FieldSlice::InstrumentWrites(Twins& twins, Runtime& runtime) {
  InstrumentFieldWrites(Keeping(), twins, runtime);
}

}  // namespace bastion
