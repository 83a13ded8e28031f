#include "compiler-pass/analysis/updates.h"

#include <llvm/IR/CycleInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/ir/prototype.h"
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr uint64_t kSmallestStack = 256;

bool IsInVaList(const Value* address) {
  const auto* field = dyn_cast<GEPOperator>(address);
  const auto* type =
      field != nullptr ? dyn_cast<StructType>(field->getSourceElementType()) : nullptr;
  return type != nullptr && type->getName().starts_with("struct.__va_list_tag");
}

class UpdatePlanner {
 public:
  UpdatePlanner(const UpdateContext& context, Plan& plan)
      : context_(context),
        memory_(context.points_to.memory()),
        classes_(context.classes),
        plan_(plan),
        is_protected_plugin_(context.calls.has_host()),
        maintained_(context.checked) {
    for (const CellId id : make_first_range(context.slice.cells)) NoteTracked(id);
    for (const WrapperCall& site : plan.wrapper_calls) wrapper_calls_.insert(site.call);
    plan.has_escaped_entries = is_protected_plugin_ || has_fields_ || has_bytes_;
  }

  void Add(const Write& write) {
    if (write.effect != nullptr && write.effect->kind > Effect::kUser &&
        !write.is(Effect::kRelease) && !write.is(Effect::kResize)) {
      plan_.updates.push_back({&write});
      return;
    }
    const bool is_unknown = write.library != nullptr && write.effect == nullptr;
    const bool is_text =
        write.is(Effect::kText) ||
        (is_unknown &&
         Prototype(write.library->declaration).Parameter(write.position) != annotation::kPointer &&
         !IsLength(*write.library->call, write.position + 1));
    Update update{&write, classes_.ForWrite(write.targets, MayHitEscaped(write), is_text)};
    update.is_sensitive = wrapper_calls_.contains(write.at);
    const auto on_slice = context_.slice.writes.find(&write);
    update.checks_first = on_slice != context_.slice.writes.end();
    if (write.is(Effect::kCopy) && update.checks_first)
      PlanCopy(update, on_slice->second.getArrayRef());
    if (write.is(Effect::kCopy) && plan_.copies_stacks &&
        write.span.size.value_or(kSmallestStack) >= kSmallestStack)
      update.moves_stack = true;
    if (write.named && !update.moves_stack) PlanNamed(update, write.named->cell);
    if (isa<StoreInst>(write.at)) NoteLentPointer(write);
    if (update.selector == 0 && update.source_selector == 0 && !update.moves_stack) return;

    const uint8_t first = update.selector >> CHAR_BIT;
    const bool is_plain = (uint8_t)update.selector == 0 && first >= SHADOW_FIRST_FIELD &&
                          update.source_selector == 0 && update.makes == 0 && update.bound == 0 &&
                          !update.moves_stack;
    const bool can_wait = write.library == nullptr || isa<MemIntrinsic>(write.at);
    // A host of an earlier release learns of a protected plugin's writes only from barriers.
    if (can_wait && (is_plain || (is_protected_plugin_ && update.makes != 0)))
      plan_.barriers.insert(write.at);
    if (!can_wait || !is_plain) plan_.updates.push_back(update);
  }

 private:
  void NoteTracked(CellId id) {
    const Cell& cell = memory_[id];
    const uint8_t shadow_class = classes_.Of(id);
    if (shadow_class < SHADOW_FIRST_FIELD && cell.overlaps.empty()) return;
    if (cell.is_embedded()) {
      for (const CellId leaf : memory_.LeavesOf(cell.declared)) {
        embedded_.insert(leaf);
        overlaid_.insert(memory_[leaf].overlaps.begin(), memory_[leaf].overlaps.end());
        NoteEscapedField(memory_[leaf]);
      }
    }
    maintained_.insert(cell.overlaps.begin(), cell.overlaps.end());
    if (shadow_class < SHADOW_FIRST_FIELD) return;
    for (Struct view : cell.views) {
      for (const CellId leaf : memory_.LeavesOf(view)) overlaid_.insert(leaf);
    }
    overlaid_.insert(cell.overlaps.begin(), cell.overlaps.end());
    if (shadow_is_buffer(shadow_class)) {
      has_bytes_ = true;
      has_pointers_ |= !cell.is_text || !cell.views.empty();
      return;
    }
    NoteEscapedField(cell);
  }

  void NoteEscapedField(const Cell& cell) {
    has_fields_ = true;
    has_bytes_ |= memory_.FactsOf(cell.owner).is_raw;
    if (cell.has_escaped || cell.is_addressed)
      addressed_sizes_.insert(memory_.structs().SizeOf(cell.type));
  }

  // Whether a store is in a loop that copies or clears memory, and so may be of any struct.
  bool MovesInBulk(StoreInst& store) {
    const Value* value = store.getValueOperand();
    const auto* constant = dyn_cast<Constant>(value);
    if (!isa<LoadInst>(value) && (constant == nullptr || !constant->isNullValue())) return false;
    const auto [entry, added] = cycles_.try_emplace(store.getFunction());
    if (added) entry->second.compute(*store.getFunction());
    const Cycle* loop = entry->second.getCycle(store.getParent());
    return loop != nullptr && all_of(loop->blocks(), [](const BasicBlock* block) {
             return none_of(*block, [](const Instruction& one) {
               return isa<CallBase>(one) && !isa<IntrinsicInst>(one);
             });
           });
  }

  // Whether a write of this type may be meant for some tracked memory that has escaped.
  bool SuitsEscaped(const Write& write) {
    auto* store = dyn_cast<StoreInst>(write.at);
    if (store == nullptr) return write.is(Effect::kText) ? has_bytes_ : has_bytes_ || has_fields_;
    const bool is_pointer = store->getValueOperand()->getType()->isPointerTy();
    return (is_pointer ? has_pointers_ : has_bytes_) ||
           addressed_sizes_.contains(*write.span.size) || (has_fields_ && MovesInBulk(*store));
  }

  // Whether a write to a field names an instance of its struct that is not tracked.
  bool NamesOtherInstance(const Write& write, const Cell& field) {
    const std::optional<CellId> instance =
        context_.points_to.NameInstance(write.address, field.owner);
    return instance && classes_.Of(*instance) == 0 && write.span.size &&
           *write.span.size <= memory_.structs().SizeOf(field.owner);
  }

  // An escaped buffer may have other memory cut from it, or lie over entries that were left behind.
  bool MayHitEscaped(const Write& write) {
    const auto is_open = [&](CellId id) { return memory_[id].is_open; };
    if (is_protected_plugin_)
      return write.targets.has_escaped || any_of(write.targets.cells, is_open);
    if (IsInVaList(write.address)) return false;
    if (write.targets.hides_fields && plan_.has_escaped_entries) return true;
    bool is_shapeless = write.targets.has_escaped;
    for (const CellId id : write.targets.cells) {
      const Cell& cell = memory_[id];
      if (overlaid_.contains(id) || (embedded_.contains(id) && !NamesOtherInstance(write, cell)) ||
          (cell.is_open && maintained_.contains(id) && plan_.has_escaped_entries))
        return true;
      const bool may_host =
          cell.is_pooled_from || cell.may_hide_structs ||
          (write.library != nullptr && (cell.type == nullptr || cell.type->isArrayTy()));
      is_shapeless |= cell.has_escaped && may_host;
    }
    return is_shapeless && SuitsEscaped(write);
  }

  void PlanCopy(Update& update, ArrayRef<CellId> fields) {
    const Write& write = *update.write;
    Targets sources = context_.points_to.Resolve(write.source(), write.span);
    sources.cells.insert(fields.begin(), fields.end());
    const bool is_text = !write.span.size && fields.empty();
    update.source_selector = classes_.ForRead(sources, is_text);
    if (is_text && update.source_selector != 0) update.source_selector |= BASTION_IS_TEXT;
    const bool is_served = context_.request_path.Has(write.at);
    if (any_of(fields, [&](CellId id) {
          return classes_.Of(id) >= SHADOW_FIRST_FIELD &&
                 (!is_served || classes_.TrackingOf(id) == Tracking::kAlways);
        }))
      update.selector = classes_.ForWrite(write.targets, true, false) | BASTION_SPREADS;
  }

  // A write that names an array counts only inside it, so that an overflow stays damage.
  void PlanNamed(Update& update, CellId id) {
    const Write& write = *update.write;
    const Cell& cell = memory_[id];
    const uint64_t size = memory_.structs().SizeOf(cell.type);
    const Tracking tracking = classes_.TrackingOf(id);
    const bool may_make = tracking == Tracking::kAlways || (tracking == Tracking::kAtStartUp &&
                                                            !context_.request_path.Has(write.at));
    const uint8_t shadow_class = classes_.Of(id);
    auto* store = dyn_cast<StoreInst>(write.at);
    if (!cell.type->isAggregateType()) {
      const bool is_exact = store != nullptr && write.address == write.named->start &&
                            write.span.size == size && IsWord(store->getValueOperand()->getType());
      if (is_exact && may_make && !shadow_is_buffer(shadow_class)) update.makes = shadow_class;
      return;
    }
    const bool is_known_size = cell.type->isArrayTy() && size != 0 && !memory_.IsTrailingArray(id);
    const bool varies = !write.span.size || write.address->stripInBoundsConstantOffsets() !=
                                                write.named->start->stripInBoundsConstantOffsets();
    if (is_known_size && varies && write.effect != nullptr
            ? write.effect->is_write()
            : is_known_size && varies && store != nullptr)
      update.bound = size;
    const bool is_found =
        cell.kind != Cell::kField || !memory_.FactsOf(cell.owner).has_unknown_allocation;
    if (may_make && shadow_is_buffer(shadow_class) && (!is_found || memory_.IsTrailingArray(id)) &&
        (store != nullptr || (write.effect != nullptr && write.effect->is_write())))
      update.makes = shadow_class;
  }

  void NoteLentPointer(const Write& write) {
    Use& value = write.at->getOperandUse(0);
    const auto is_read = [&](CellId id) { return memory_[id].is_read_by_library; };
    if (!value->getType()->isPointerTy() || isa<Constant>(value) || !has_bytes_) return;
    if (any_of(write.targets.cells, is_read)) plan_.lent_pointers.push_back(&value);
  }

  const UpdateContext& context_;
  Memory& memory_;
  const Classes& classes_;
  Plan& plan_;
  const bool is_protected_plugin_;
  DenseSet<const Instruction*> wrapper_calls_;
  DenseSet<CellId> maintained_;  // A check may read them, over entries that were left behind.
  DenseSet<CellId> overlaid_;    // They lie over tracked memory.
  DenseSet<CellId> embedded_;    // Some instance of their struct is an embedded setting.
  // What kinds of tracked memory have escaped.
  bool has_fields_ = false;
  bool has_bytes_ = false;
  bool has_pointers_ = false;
  DenseSet<uint64_t> addressed_sizes_;
  std::map<const Function*, CycleInfo> cycles_;
};

}  // namespace

void PlanUpdates(const UpdateContext& context, Plan& plan) {
  UpdatePlanner planner(context, plan);
  for (const Write& write : context.writes.all()) planner.Add(write);
}

// Without makecontext, such code finds the stack by the address of a scalar or of its own frame.
bool MayCopyStacks(Module& module, PointsTo& points_to, const Writes& writes) {
  if (module.getFunction("makecontext") != nullptr) return true;
  const bool switches = any_of(module, [](const Function& function) {
    return function.hasFnAttribute(Attribute::ReturnsTwice) && function.getName() != "vfork";
  });
  if (!switches && module.getModuleInlineAsm().empty()) return false;
  if (module.getFunction("llvm.frameaddress.p0") != nullptr) return true;
  DenseSet<CellId> measured;
  for (Function& function : module) {
    for (Instruction& instruction : instructions(function)) {
      if (!isa<PtrToIntInst>(instruction)) continue;
      const Targets targets = points_to.Resolve(instruction.getOperand(0), {0, 1});
      const Cell* cell =
          targets.cells.size() == 1 ? &points_to.memory()[targets.cells[0]] : nullptr;
      if (cell != nullptr && isa_and_nonnull<AllocaInst>(cell->site) &&
          !cell->type->isAggregateType())
        measured.insert(targets.cells[0]);
    }
  }
  return !measured.empty() && any_of(writes.all(), [&](const Write& write) {
    return write.is(Effect::kCopy) && !write.span.size &&
           any_of(points_to.Resolve(write.source(), {}).cells,
                  [&](CellId id) { return measured.contains(id); });
  });
}

}  // namespace bastion
