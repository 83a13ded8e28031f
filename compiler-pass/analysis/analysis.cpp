#include "compiler-pass/analysis/analysis.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/analysis/allocations.h"
#include "compiler-pass/analysis/boundaries.h"
#include "compiler-pass/analysis/lending.h"
#include "compiler-pass/analysis/plugin_reach.h"
#include "compiler-pass/analysis/updates.h"
#include "compiler-pass/analysis/wrapper_calls.h"
#include "compiler-pass/ir/prototype.h"
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// The cells that are nearest to some call come first, and so get classes of their own.
Slice Join(const std::vector<SlicedLevel>& levels) {
  std::vector<std::pair<size_t, CellId>> ranked;
  for (const SlicedLevel& level : levels) {
    for (const auto& [rank, cell] : enumerate(level.slice.cells))
      ranked.emplace_back(rank, cell.first);
  }
  llvm::sort(ranked);
  Slice whole;
  for (const CellId id : make_second_range(ranked)) whole.cells.insert({id, Tracking::kNone});
  for (const SlicedLevel& level : levels) whole.Add(level.slice);
  return whole;
}

// Returns the cells that the checks may read.
DenseSet<CellId> PlanChecks(PointsTo& points_to, const Slice& slice, const Classes& classes,
                            bool may_need_entries, Plan& plan) {
  DenseSet<CellId> checked;
  const auto add = [&](Check check, Span span, bool is_text) {
    Targets targets = points_to.Resolve(check.address, span);
    if (targets.cells.size() == 1 && points_to.memory()[targets.cells[0]].is_scalar_field()) {
      const std::optional<CellId> instance =
          points_to.NameInstance(check.address, points_to.memory()[targets.cells[0]].owner);
      // An embedded setting has a class of its own, which covers its fields.
      if (instance && classes.Of(*instance) != 0 && classes.Of(targets.cells[0]) == 0) {
        targets.cells.clear();
        targets.cells.insert(*instance);
      }
    }
    check.selector |= classes.ForRead(targets, is_text);
    if (static_cast<uint16_t>(check.selector) == 0) return;
    const std::optional<Named> named =
        isa<LoadInst>(check.at) ? points_to.Name(check.address) : std::nullopt;
    if (named && may_need_entries && !points_to.memory()[named->cell].type->isAggregateType() &&
        targets.cells.size() == 1 && classes.AreAllPresent(targets)) {
      check.selector |= BASTION_NEEDS_ENTRY;
    }
    const auto has_entries = [&](CellId id) { return classes.TrackingOf(id) == Tracking::kAlways; };
    if (is_text && !targets.is_wide && !targets.cells.empty() && all_of(targets.cells, has_entries))
      check.selector |= BASTION_EXPECTS_ENTRY;
    if (!is_text) checked.insert(targets.cells.begin(), targets.cells.end());
    plan.checks.push_back(check);
  };
  for (LoadInst* load : slice.loads) {
    const uint64_t flags = load->isVolatile() ? BASTION_VOLATILE : 0;
    add({load, load->getPointerOperand(), flags}, SpanOf(*load), load->getType()->isIntegerTy(8));
  }
  for (const LibraryCall* library : slice.readers) {
    for (const ModelInput& input : InputsOf(*library)) {
      Value* text = library->call->getArgOperand(input.parameter);
      if (input.extent)
        add({library->call, text, 0, library, input.extent}, {.may_run_on = false}, true);
    }
  }
  for (const Write* copy : slice.copies_out) {
    if (!slice.writes.contains(copy))
      add({copy->at, copy->source(), 0, copy->library, copy->effect->extent, true}, {}, true);
  }
  for (Use* text : slice.printed)
    add({cast<Instruction>(text->getUser()), text->get(), 0, nullptr, Extent{Extent::kRun}},
        {.may_run_on = false}, true);
  return checked;
}

void CompleteEvidence(std::vector<SlicedLevel>& levels, Classes& classes, bool may_need_entries,
                      Plan& plan) {
  MapVector<Value*, std::vector<unsigned>> served;
  DenseSet<const Use*> seen;
  for (const auto& [index, level] : enumerate(levels)) {
    for (Use* use : level.slice.after_calls) {
      std::vector<unsigned>& arguments = served[use->get()];
      if (!is_contained(arguments, index)) arguments.push_back(index);
      if (seen.insert(use).second) plan.kept[use->get()].first.push_back(use);
    }
  }
  for (const auto& [value, arguments] : served) plan.kept[value].second = classes.OfKept(arguments);
  for (SlicedLevel& level : levels) {
    std::set<uint8_t> used;
    for (const CellId id : make_first_range(level.slice.cells)) used.insert(classes.Of(id));
    for (const Use* use : level.slice.after_calls) used.insert(plan.kept[use->get()].second);
    level.evidence->classes.assign(used.begin(), used.end());
    level.evidence->needs_entries =
        may_need_entries && level.memory && classes.AreAllPresent(*level.memory);
  }
}

}  // namespace

Analysis::Analysis(Module& module, World world)
    : module_(module), calls_(module, world), points_to_(module, calls_) {
  FindLentMemory(module, calls_, points_to_);
  writes_.emplace(module, calls_, points_to_);
}

Plan Analysis::MakePlan(bool tracks_files, facts::SourceFactsT& facts) {
  const RequestPath request_path(module_, calls_);
  Slicer slicer(calls_, points_to_, *writes_, request_path);
  GradedCalls graded = GradeWrapperCalls(module_, calls_, points_to_, slicer, tracks_files);
  Slice whole = Join(graded.levels);

  const Function* release = module_.getFunction("free");
  Classes classes(points_to_.memory(), whole, release == nullptr || release->isDeclaration());
  // A library's code may run before its table is ready, and a block may be used past its size.
  const bool may_need_entries =
      calls_.world() != World::kLibrary && module_.getFunction("malloc_usable_size") == nullptr;
  Plan plan{.wrapper_calls = std::move(graded.calls)};
  CompleteEvidence(graded.levels, classes, may_need_entries, plan);
  plan.keeps_entries = !whole.cells.empty() || !plan.kept.empty() || calls_.has_host();
  plan.has_stack_entries = !plan.kept.empty();

  // A stamp lies at a place in the stack, and would not go along with a copy of it.
  plan.copies_stacks = MayCopyStacks(module_, points_to_, *writes_);
  if (plan.copies_stacks) whole.handed_down.clear();
  for (const auto& [call, callee] : whole.handed_down) {
    plan.hands_down.insert(call);
    plan.needs_bound_callers.insert(callee);
  }
  if (plan.keeps_entries) {
    const DenseSet<CellId> checked = PlanChecks(points_to_, whole, classes, may_need_entries, plan);
    PlanAllocations(points_to_.memory(), classes, request_path, plan);
    PlanUpdates({calls_, points_to_, *writes_, request_path, whole, classes, checked}, plan);
  }
  if (plan.has_escaped_entries)
    PlanBoundaries(module_, calls_, points_to_, *writes_, classes, request_path, plan);

  append_range(facts.lookups, calls_.lookups());
  append_range(facts.open_lookup_types, calls_.open_lookup_types());
  facts.is_protected_plugin = calls_.has_host();
  DescribeExposure(module_, calls_, points_to_, whole, classes, facts);
  return plan;
}

}  // namespace bastion
