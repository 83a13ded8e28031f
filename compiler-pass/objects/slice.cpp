#include "compiler-pass/objects/slice.h"

#include <llvm/IR/IntrinsicInst.h>

#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;
using facts::Grade;

// Limits on the loads and stores that get instrumented, which keep the cost small. One argument may
// take a tenth of a large program's; supports take what is cheap.
constexpr size_t kLeastForArgument = 3000;
constexpr size_t kArgumentShare = 10;
constexpr size_t kMostForOneSupport = 100;
constexpr size_t kMostForAllSupports = 1000;

// Whether an address is only read and written through, and never kept or passed to other code.
bool StaysLocal(const Value* address, PointsTo& points_to) {
  SmallSetVector<const Value*, 8> derived;
  derived.insert(address);
  for (size_t i = 0; i < derived.size(); ++i) {
    for (const Use& use : derived[i]->uses()) {
      const User* user = use.getUser();
      const auto* call = dyn_cast<CallBase>(user);
      const Model* model = call != nullptr ? points_to.CalleesOf(*call).model : nullptr;
      if (isa<GEPOperator>(user) || (model != nullptr && model->result.parameter != kNoParameter)) {
        derived.insert(user);
      } else if (isa<StoreInst>(user)) {
        if (use.getOperandNo() == 0) return false;
      } else if (model != nullptr) {
        if (model->callback || (model->send && model->send->by_value)) return false;
      } else if (!isa<LoadInst, ICmpInst>(user) && !isa<LifetimeIntrinsic>(user)) {
        return false;
      }
    }
  }
  return true;
}

// A write of fixed extent cannot overflow, so its entries may serve every class that it covers.
bool IsFixedBulk(const Write& write) { return write.effect != nullptr && write.size.has_value(); }

}  // namespace

Slice::Slice(Module& module, PointsTo& points_to)
    : module_(module), points_to_(points_to), dependences_(module, points_to) {
  for (const Function& function : module) {
    for (const BasicBlock& block : function)
      accesses_ += count_if(block, IsaPred<LoadInst, StoreInst>);
  }
}

bool Slice::Has(Step::Kind kind, const Value* value) const {
  const auto id = dependences_.Find(kind, reinterpret_cast<uintptr_t>(value));
  return id && Has(*id);
}

bool Slice::IsSource(const Value* value) const {
  const auto id = dependences_.Find(Step::kValue, reinterpret_cast<uintptr_t>(value));
  return id && sources_.contains(*id);
}

size_t Slice::Cost(StepId id) const {
  const Step& step = dependences_.step(id);
  return step.kind == Step::kWrite || isa_and_nonnull<LoadInst>(step.value) ? 1 : 0;
}

std::optional<std::vector<StepId>> Slice::Closure(StepId root, size_t limit,
                                                  function_ref<bool(StepId)> enter) {
  SetVector<StepId, std::vector<StepId>> found;
  if (enter(root)) found.insert(root);
  size_t cost = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    cost += Cost(found[i]);
    if (cost > limit) return std::nullopt;
    for (const StepId source : dependences_.Expand(found[i]).sources) {
      if (enter(source)) found.insert(source);
    }
  }
  return found.takeVector();
}

bool Slice::IsPrivate(ObjectId id) {
  const auto [entry, added] = is_private_.try_emplace(id);
  if (!added) return entry->second;
  const Object& object = points_to_.memory().object(id);
  const auto* global = dyn_cast_or_null<GlobalValue>(object.site);
  const bool is_own = object.kind == Object::kVariable && object.site != nullptr &&
                      (global == nullptr || global->hasLocalLinkage());
  return is_private_[id] = object.read_only || (is_own && StaysLocal(object.site, points_to_));
}

Grading Slice::Judge(const std::vector<StepId>& closure, StepId root) {
  // What reaches the argument without resting in the table on the way would only be a snapshot.
  const auto unsheltered =
      Closure(root, SIZE_MAX, [&](StepId id) { return dependences_.step(id).kind != Step::kCell; });
  for (const StepId id : unsheltered.value_or(std::vector<StepId>())) {
    const Doubt& doubt = dependences_.step(id).doubt;
    if (doubt.kind != Doubt::kNone) return {Grade::Unchecked, doubt.reason, doubt.where};
  }
  Grading grading{Grade::Tracked};
  bool closed_world = false;
  for (const StepId id : closure) {
    const Step& step = dependences_.step(id);
    if (step.doubt.kind == Doubt::kUnseenWriter)
      return {Grade::Unchecked, step.doubt.reason, step.doubt.where};
    if (grading.grade == Grade::Tracked && step.doubt.kind == Doubt::kLibraryOutput) {
      grading = {Grade::Input, "a read of memory that is not tracked: " + step.doubt.reason,
                 step.where};
    } else if (grading.grade == Grade::Tracked && !step.input.empty()) {
      grading = {Grade::Input, step.input, step.where};
    }
    if (step.kind == Step::kCell && points_to_.may_open() && !closed_world) {
      closed_world = !IsPrivate(points_to_.memory().cell(step.index).object);
    }
  }
  grading.closed_world = closed_world;
  return grading;
}

void Slice::Commit(const std::vector<StepId>& closure) {
  for (const StepId id : closure) {
    if (members_.insert(id).second) order_.push_back(id);
  }
}

Grading Slice::Add(StepId root) {
  const size_t limit = std::max(kLeastForArgument, accesses_ / kArgumentShare);
  const auto closure = Closure(root, limit, [](StepId /*id*/) { return true; });
  if (!closure) return {Grade::Unchecked, "too much of the program may write it to follow"};
  Grading grading = Judge(*closure, root);
  if (grading.grade == Grade::Unchecked) return grading;
  Commit(*closure);
  sources_.insert(closure->begin(), closure->end());
  return grading;
}

void Slice::NoteHandedDown(StepId root) {
  const auto on_the_stack = Closure(root, SIZE_MAX, [&](StepId id) {
    const Step& step = dependences_.step(id);
    if (step.kind != Step::kCell) return step.kind != Step::kResult;
    const ObjectId object = points_to_.memory().cell(step.index).object;
    return isa_and_nonnull<AllocaInst>(points_to_.memory().object(object).site) &&
           IsPrivate(object);
  });
  for (const StepId id : on_the_stack.value_or(std::vector<StepId>())) {
    if (auto* parameter = dyn_cast_or_null<Argument>(dependences_.step(id).value)) {
      handed_down_.insert(parameter);
    }
  }
}

Grading Slice::AddValue(Value* value) {
  const StepId root = dependences_.OfValue(value);
  Grading grading = Add(root);
  if (grading.grade != Grade::Unchecked) NoteHandedDown(root);
  return grading;
}

StepId Slice::StepOf(const Pointee& pointee) {
  const NodeId address = points_to_.NodeOf(pointee.pointer);
  return pointee.elements
             ? dependences_.OfRead(points_to_.Contents(address, std::nullopt), std::nullopt)
             : dependences_.OfRead(address, pointee.size);
}

Grading Slice::AddPointee(const Pointee& pointee) {
  const StepId read = StepOf(pointee);
  const Step& step = dependences_.step(read);
  if (step.read_only) return {Grade::Constant, {}, nullptr, points_to_.may_open()};
  if (step.cells.empty()) return {Grade::Unchecked, "nothing is known to be there"};
  return Add(read);
}

std::vector<CellId> Slice::TrackedCells(const Span& span) {
  std::vector<CellId> cells = dependences_.CellsOf(span);
  erase_if(cells, [&](CellId cell) {
    const auto id = dependences_.Find(Step::kCell, cell);
    return !id || !Has(*id);
  });
  return cells;
}

bool Slice::MovesEntries(uint32_t index) {
  const Write& write = points_to_.writes()[index];
  return IsCopy(write) && dependences_.step(dependences_.ReadOf(write)).IsChecked();
}

// Each read and each write names one class, so all the cells that it may touch must share that.
void Slice::JoinClasses() {
  const auto join = [&](CellId first, const std::vector<CellId>& cells) {
    groups_.insert(first);
    for (const CellId cell : cells) groups_.unionSets(first, cell);
  };
  std::vector<std::pair<uint32_t, CellId>> classed_writes;
  for (const StepId id : order_) {
    const Step& step = dependences_.step(id);
    if (step.kind == Step::kCell) join(step.index, step.same_class);
    if (step.kind == Step::kRead && step.IsChecked()) join(step.cells.front(), step.cells);
    if (step.kind != Step::kWrite) continue;
    const Write& write = points_to_.writes()[step.index];
    const Effect::Kind kind = write.effect != nullptr ? write.effect->kind : Effect::kOutput;
    const bool fills_new_block = kind == Effect::kFill && write.effect->target == kResult;
    if (IsFixedBulk(write) || MovesEntries(step.index) || fills_new_block || Frees(write)) {
      continue;
    }
    // What may land in a host's memory must serve the host's classes too.
    const auto is_doubted = [&](CellId cell) {
      return points_to_.memory().DoubtOf(cell).kind != Doubt::kNone;
    };
    if (points_to_.world() == World::kLibrary &&
        any_of(dependences_.CellsOf(dependences_.SpanOfWrite(step.index)), is_doubted))
      continue;
    const std::vector<CellId> cells = TrackedCells(dependences_.SpanOfWrite(step.index));
    join(cells.front(), cells);
    classed_writes.emplace_back(step.index, cells.front());
  }
  for (const StepId id : order_) {
    const Step& step = dependences_.step(id);
    if (step.kind != Step::kCell) continue;
    const uint8_t next = SHADOW_CLASS_FIRST + (classes_.size() % SHADOW_CLASS_LAST);
    classes_.try_emplace(groups_.getLeaderValue(step.index), next);
  }
  for (const auto& [index, cell] : classed_writes) {
    write_classes_[index] = classes_.lookup(groups_.getLeaderValue(cell));
  }
}

void Slice::Finish() {
  size_t budget = kMostForAllSupports;
  DenseSet<StepId> tried;
  // NOLINTNEXTLINE(modernize-loop-convert): Commit adds to it.
  for (size_t i = 0; i < order_.size(); ++i) {
    for (const StepId support : dependences_.step(order_[i]).supports) {
      if (!tried.insert(support).second) continue;
      const auto closure = Closure(support, std::min(budget, kMostForOneSupport),
                                   [&](StepId id) { return !Has(id); });
      if (!closure) continue;
      for (const StepId id : *closure) budget -= Cost(id);
      Commit(*closure);
    }
  }
  JoinClasses();
}

DenseSet<const Instruction*> Slice::Writers() const {
  DenseSet<const Instruction*> writers;
  for (const StepId id : order_) {
    const Step& step = dependences_.step(id);
    if (step.kind == Step::kWrite) writers.insert(points_to_.writes()[step.index].at);
  }
  return writers;
}

std::vector<GlobalVariable*> Slice::Globals() {
  Memory& memory = points_to_.memory();
  std::vector<GlobalVariable*> globals;
  for (ObjectId id = 0; id < memory.object_count(); ++id) {
    auto* global = dyn_cast_or_null<GlobalVariable>(memory.object(id).site);
    if (global == nullptr || global->isDeclarationForLinker()) continue;
    Span span;
    memory.AddToSpan(memory.object(id).inside, std::nullopt, span);
    if (!TrackedCells(span).empty()) globals.push_back(global);
  }
  return globals;
}

ShadowRead Slice::Describe(StepId read) const {
  const Step& step = dependences_.step(read);
  if (!Has(read) || !step.IsChecked()) return {step.read_only};
  return {false, classes_.lookup(groups_.getLeaderValue(step.cells.front()))};
}

uint8_t Slice::ClassOfWrite(uint32_t index) const {
  const auto found = write_classes_.find(index);
  return found == write_classes_.end() ? uint8_t{SHADOW_CLASS_ANY} : found->second;
}

}  // namespace bastion
