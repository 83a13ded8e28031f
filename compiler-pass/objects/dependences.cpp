#include "compiler-pass/objects/dependences.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "runtime-lib/bastion_runtime.h"

namespace bastion {
namespace {

using namespace llvm;

uint64_t KeyOf(const Value* value) { return reinterpret_cast<uintptr_t>(value); }

}  // namespace

bool IsCopy(const Write& write) {
  return write.effect != nullptr &&
         (write.effect->kind == Effect::kCopy || write.effect->kind == Effect::kResize);
}

Dependences::Dependences(Module& module, PointsTo& points_to)
    : module_(module), points_to_(points_to), memory_(points_to.memory()) {
  for (const auto [index, write] : enumerate(points_to.writes())) {
    const Span& span = write_spans_.emplace_back(points_to.SpanOf(write.address, write.size));
    for (const CellId cell : span.cells) cell_writers_[cell].push_back(index);
    for (const ObjectId object : span.objects) object_writers_[object].push_back(index);
  }
}

std::optional<StepId> Dependences::Find(Step::Kind kind, uint64_t key) const {
  const auto found = ids_.find({kind, key});
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::pair<StepId, bool> Dependences::Intern(Step::Kind kind, uint64_t key) {
  const auto [entry, added] = ids_.try_emplace({kind, key}, steps_.size());
  if (added) steps_.push_back({kind});
  return {entry->second, added};
}

StepId Dependences::OfIndex(Step::Kind kind, uint32_t index) {
  const StepId id = Intern(kind, index).first;
  steps_[id].index = index;
  return id;
}

StepId Dependences::OfValue(Value* value) {
  const StepId id = Intern(Step::kValue, KeyOf(value)).first;
  steps_[id].value = value;
  return id;
}

StepId Dependences::OfResult(Function& function) {
  const StepId id = Intern(Step::kResult, KeyOf(&function)).first;
  steps_[id].value = &function;
  return id;
}

std::vector<CellId> Dependences::CellsOf(const Span& span) {
  std::vector<CellId> cells(span.cells.begin(), span.cells.end());
  for (const ObjectId object : span.objects) append_range(cells, memory_.object(object).cells);
  return cells;
}

StepId Dependences::OfRead(NodeId address, Size size) {
  const uint64_t key = uint64_t{address} << 32U | std::min<uint64_t>(size.value_or(0), INT32_MAX);
  const auto [id, added] = Intern(Step::kRead, key);
  if (!added) return id;
  Step& read = steps_[id];
  read.cells = CellsOf(points_to_.SpanOf(address, size));
  read.read_only = !read.cells.empty();
  for (const CellId cell : read.cells) {
    read.doubt.Raise(memory_.DoubtOf(cell));
    read.read_only &= memory_.object(memory_.cell(cell).object).read_only;
  }
  return id;
}

StepId Dependences::ReadOf(LoadInst& load) {
  return OfRead(points_to_.NodeOf(load.getPointerOperand()), SizeOfAccess(module_, load.getType()));
}

StepId Dependences::ReadOf(CallBase& call, const ModelInput& input) {
  return OfRead(points_to_.NodeOf(call.getArgOperand(input.parameter)), std::nullopt);
}

void Dependences::Depend(std::vector<StepId>& on, Value* value) {
  if (isa<Instruction, Argument>(value)) on.push_back(OfValue(value));
}

void Dependences::AddInputs(Step& step, CallBase& call, const Model& model) {
  for (const ModelInput& input : model.inputs) {
    Depend(step.supports, call.getArgOperand(input.parameter));
    if (input.extent) step.supports.push_back(ReadOf(call, input));
  }
}

void Dependences::ExpandParameter(Step& step, Argument& parameter) {
  const Function& function = *parameter.getParent();
  const unsigned position = parameter.getArgNo();
  if (parameter.hasPassPointeeByValueCopyAttr()) return;
  if (position >= BASTION_PARAMETER_SLOTS || !IsWord(parameter.getType())) {
    step.doubt = {Doubt::kUnseenWriter, "it is a parameter that cannot carry a twin", &parameter};
    return;
  }
  if (points_to_.IsCalledFromOutside(function)) {
    step.input = "a parameter that " + demangle(function.getName()) + " gets from outside";
  }
  for (CallBase* call : points_to_.CallersOf(function)) {
    if (position < call->arg_size()) Depend(step.sources, call->getArgOperand(position));
  }
}

void Dependences::ExpandCall(Step& step, CallBase& call) {
  const Callees& callees = points_to_.CalleesOf(call);
  for (Function* callee : callees.own) step.sources.push_back(OfResult(*callee));
  if (!callees.foreign.empty() || call.isInlineAsm()) step.input = OutputOf(call);
  if (callees.model != nullptr) AddInputs(step, call, *callees.model);
}

void Dependences::ExpandValue(Step& step) {
  step.where = step.value;
  auto* instruction = dyn_cast<Instruction>(step.value);
  if (auto* parameter = dyn_cast<Argument>(step.value)) {
    ExpandParameter(step, *parameter);
  } else if (instruction == nullptr || isa<AllocaInst>(instruction)) {
    return;
  } else if (auto* choice = dyn_cast<SelectInst>(instruction)) {
    Depend(step.sources, choice->getTrueValue());
    Depend(step.sources, choice->getFalseValue());
    Depend(step.supports, choice->getCondition());
  } else if (isa<PHINode>(instruction) || IsPure(*instruction)) {
    for (Value* operand : instruction->operands()) Depend(step.sources, operand);
  } else if (!HasTwin(instruction->getType())) {
    step.doubt = {Doubt::kUnseenWriter, "it is part of a value wider than a word", instruction};
  } else if (auto* load = dyn_cast<LoadInst>(instruction)) {
    const StepId read = ReadOf(*load);
    step.doubt = steps_[read].doubt;
    if (step.doubt.where == nullptr) step.doubt.where = load;
    if (step.doubt.kind != Doubt::kNone) return;
    step.sources.push_back(read);
    Depend(step.supports, load->getPointerOperand());
  } else if (auto* call = dyn_cast<CallBase>(instruction)) {
    ExpandCall(step, *call);
  } else {
    step.doubt = {Doubt::kUnseenWriter, "it comes from an atomic operation or an exception",
                  instruction};
  }
}

// Between two objects of one struct type, a field comes only from the same field.
std::vector<CellId> Dependences::CopiedInto(CellId target, const Write& copy) {
  const Cell& cell = memory_.cell(target);
  const auto is_whole = [&](PlaceId at) {
    const Place::Kind kind = memory_.place(at).kind;
    return kind == Place::kStart || kind == Place::kStruct;
  };
  bool by_field = cell.owner != nullptr && !memory_.object(cell.object).collapsed;
  for (const PlaceId at : points_to_.Places(copy.address)) {
    by_field &= memory_.place(at).object != cell.object || is_whole(at);
  }
  Span span;
  for (const PlaceId at : points_to_.Places(copy.source)) {
    const Place& place = memory_.place(at);
    const Object& object = memory_.object(place.object);
    const bool has_field = place.kind == Place::kStruct && copy.size
                               ? memory_.structs().Parts(place.type).contains(cell.owner)
                               : object.parts.contains(cell.owner);
    if (by_field && is_whole(at) && has_field && !object.collapsed) {
      span.cells.insert(memory_.CellOf(place.object, cell.owner, cell.field));
    } else if (object.kind != Object::kFunction) {
      memory_.AddToSpan(at, copy.size, span);
    }
  }
  return CellsOf(span);
}

void Dependences::ExpandCell(Step& step) {
  const Cell& cell = memory_.cell(step.index);
  step.same_class = cell.overlaps;
  if (!memory_.object(cell.object).read_only) {
    std::vector<uint32_t> writers = cell_writers_.lookup(step.index);
    append_range(writers, object_writers_.lookup(cell.object));
    for (const uint32_t index : writers) {
      const Write& write = points_to_.writes()[index];
      step.sources.push_back(OfIndex(Step::kWrite, index));
      if (IsCopy(write) && steps_[ReadOf(write)].IsChecked()) {
        append_range(step.same_class, CopiedInto(step.index, write));
      }
    }
  }
  for (const CellId other : step.same_class) step.sources.push_back(OfIndex(Step::kCell, other));
}

void Dependences::ExpandWrite(Step& step) {
  const Write& write = points_to_.writes()[step.index];
  step.where = write.at;
  if (write.effect == nullptr) {
    Value* stored = cast<StoreInst>(write.at)->getValueOperand();
    if (HasTwin(stored->getType())) {
      Depend(step.sources, stored);
    } else if (!isa<Constant>(stored)) {
      step.doubt = {Doubt::kUnseenWriter, "it is part of a value wider than a word", write.at};
    }
    return;
  }
  if (write.effect->kind == Effect::kStrings) {
    step.input = "the program's command line";
    return;
  }
  auto& call = cast<CallBase>(*write.at);
  if (IsCopy(write)) {
    step.doubt = steps_[ReadOf(write)].doubt;
    if (step.doubt.where == nullptr) step.doubt.where = &call;
    Depend(step.supports, call.getArgOperand(write.effect->source));
  } else if (write.effect->kind == Effect::kFill) {
    if (write.effect->source != kNoParameter)
      Depend(step.sources, call.getArgOperand(write.effect->source));
  } else if (write.effect->kind == Effect::kOutput || write.effect->kind == Effect::kAddresses ||
             write.effect->kind == Effect::kUser) {
    step.input = OutputOf(call);
    AddInputs(step, call, *write.model);
  }
}

const Step& Dependences::Expand(StepId id) {
  Step& step = steps_[id];
  if (std::exchange(step.expanded, true)) return step;
  switch (step.kind) {
    case Step::kValue:
      ExpandValue(step);
      break;
    case Step::kResult:
      for (BasicBlock& block : *cast<Function>(step.value)) {
        auto* exit = dyn_cast<ReturnInst>(block.getTerminator());
        if (exit != nullptr && exit->getReturnValue() != nullptr)
          Depend(step.sources, exit->getReturnValue());
      }
      break;
    case Step::kRead:
      if (!step.IsChecked()) break;
      for (const CellId cell : step.cells) step.sources.push_back(OfIndex(Step::kCell, cell));
      break;
    case Step::kCell:
      ExpandCell(step);
      break;
    case Step::kWrite:
      ExpandWrite(step);
      break;
  }
  return step;
}

}  // namespace bastion
