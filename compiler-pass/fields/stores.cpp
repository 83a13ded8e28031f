// The instrumentation of a large program's stores.
#include "compiler-pass/arguments/effects.h"
#include "compiler-pass/fields/field_writes.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// The load that a byte is copied from, if its memory is sure to be there still.
LoadInst* CopiedByte(StoreInst& store) {
  auto* load = dyn_cast<LoadInst>(store.getValueOperand());
  if (load == nullptr || !load->getType()->isIntegerTy(8) ||
      load->getParent() != store.getParent() || load->isVolatile())
    return nullptr;
  const bool calls =
      any_of(make_range(load->getIterator(), store.getIterator()), IsaPred<CallBase>);
  return calls ? nullptr : load;
}

// A struct that was passed or returned in registers is stored as plain words.
bool MayBeCoerced(const StoreInst& store) {
  const auto* gep = dyn_cast<GEPOperator>(store.getPointerOperand());
  const auto* pair = gep != nullptr ? dyn_cast<StructType>(gep->getSourceElementType()) : nullptr;
  if (pair != nullptr && pair->isLiteral()) return true;
  const bool is_named =
      pair != nullptr && gep->getResultElementType() == store.getValueOperand()->getType();
  return !is_named && (gep == nullptr || gep->hasAllConstantIndices()) &&
         isa<Argument, CallBase, ExtractValueInst, LoadInst>(store.getValueOperand());
}

class StoreWriter {
 public:
  StoreWriter(const Kept& kept, Twins& twins, Runtime& runtime)
      : kept_(kept), twins_(twins), runtime_(runtime) {
    const Structs& structs = kept.spots.structs();
    for (const Holder& holder : make_first_range(kept.classes)) {
      if (kept.cells.IsAddressed(holder)) addressed_sizes_.insert(structs.SizeOf(holder.type()));
    }
  }

  void Instrument(const FieldWrite& write) {
    auto* store = dyn_cast<StoreInst>(write.at);
    const Spot spot = kept_.spots.Name(write.address);
    if (store == nullptr || store->isAtomic()) {
      if (spot.kind == Spot::kElsewhere && MayHitWatched(write)) Range(write, "__bastion_refresh");
    } else if (const auto slot = kept_.spots.ScalarAt(spot, write.size)) {
      if (const uint8_t shadow_class = kept_.ClassOf(slot->holder))
        return Record(*store, shadow_class);
      if (kept_.MayBeWatched(slot->holder)) Update(write);
    } else if (spot.kind == Spot::kElsewhere) {
      InstrumentUnnamed(write, spot);
    } else {
      InstrumentInAggregate(write, spot);
    }
  }

 private:
  bool MayHitWatched(const FieldWrite& write) const {
    return any_of(kept_.spots.Resolve(write.address), [&](const Spot& spot) {
      if (spot.kind == Spot::kElsewhere) return kept_.watches_bytes;
      return kept_.HasWatched(spot, write.size) ||
             any_of(kept_.spots.SlotsAt(spot, write.size),
                    [&](const Slot& slot) { return kept_.MayBeWatched(slot.holder); });
    });
  }

  // A guest may take the address of a field whose address its host never takes.
  bool MayHitHostsField(const FieldWrite& write, const Spot& spot) const {
    return !spot.is_in_system_struct &&
           any_of(kept_.spots.Resolve(write.address), [&](const Spot& target) {
             return target.kind == Spot::kElsewhere ? write.size > 1U
                                                    : kept_.HasClosedCell(target, write.size);
           });
  }

  void InstrumentInAggregate(const FieldWrite& write, const Spot& spot) {
    const std::vector<Slot> slots = kept_.spots.SlotsAt(spot, write.size);
    const bool may_hold_struct =
        kept_.has_fields && write.size > 1U && MayBeCoerced(cast<StoreInst>(*write.at)) &&
        any_of(slots, [&](const Slot& slot) { return kept_.Matters(slot.holder.type()); });
    if (kept_.HasClosedCell(spot, write.size) || may_hold_struct)
      return Range(write, "__bastion_adopt");
    const bool is_unread = slots.size() == 1 && kept_.cells.IsPrivate(slots.front().holder) &&
                           !kept_.HasWatched(spot, write.size);
    if (!is_unread && MayHitWatched(write)) Update(write);
  }

  // A function that takes a void * may write any field through it, as a table of settings or a
  // copying loop does.
  bool MayHitAnyField(const FieldWrite& write) const {
    const Value* value = cast<StoreInst>(write.at)->getValueOperand();
    const auto* gep = dyn_cast<GEPOperator>(write.address);
    const auto* pair = gep != nullptr ? dyn_cast<StructType>(gep->getSourceElementType()) : nullptr;
    const auto* block = dyn_cast<CallBase>(write.address);
    const bool is_wide = write.size > 1U;
    const bool is_new_struct =
        block != nullptr && is_wide && isa<CallBase>(value) && kept_.buffers.SizeOperands(*block);
    if ((pair != nullptr && pair->isLiteral()) || is_new_struct) return true;

    const auto is_untyped = [&](const Value* root) {
      return isa<Argument>(root) && root->getType()->isPointerTy() &&
             kept_.spots.Name(const_cast<Value*>(root)).is_untyped;
    };
    const bool is_plain = is_wide || isa<LoadInst, Constant, Argument, TruncInst>(value);
    return (is_plain && any_of(Ancestors(write.address), is_untyped)) ||
           any_of(kept_.spots.Resolve(write.address), [&](const Spot& target) {
             return target.kind == Spot::kStruct && kept_.HasClosedCell(target, write.size);
           });
  }

  void InstrumentUnnamed(const FieldWrite& write, const Spot& spot) {
    auto& store = cast<StoreInst>(*write.at);
    const bool is_raw = kept_.has_fields && !spot.is_in_system_struct && MayHitAnyField(write);
    const auto bulk = kept_.cells.bulk_stores().find(&store);
    if (kept_.has_fields && !is_raw && bulk != kept_.cells.bulk_stores().end()) {
      InstrumentBulk(write, bulk->second);
    } else if (spot.is_computed && addressed_sizes_.contains(*write.size) &&
               (write.size > 1U || is_raw)) {
      InstrumentStore(store, is_raw ? SHADOW_CLASS_WATCHED_FIELD : SHADOW_CLASS_WATCHED, twins_,
                      runtime_);
    } else if (is_raw) {
      Range(write, "__bastion_adopt");
    } else if (kept_.is_guest && MayHitHostsField(write, spot)) {
      Record(store, SHADOW_CLASS_ANY);
    } else if (MayHitWatched(write)) {
      Update(write);
    }
  }

  void InstrumentBulk(const FieldWrite& write, const BulkStore& bulk) {
    if (bulk.source == nullptr) return Range(write, "__bastion_adopt_zeros");
    Value* source = bulk.source->getPointerOperand();
    // What goes in later runs sooner.
    if (!kept_.IsKeptUp(source) && MayHitWatched(write)) Range(write, "__bastion_refresh");
    Builder builder(write.at->getNextNode());
    builder.SetCurrentDebugLocation(write.at->getDebugLoc());
    Value* size = builder.getInt64(*write.size);
    if (bulk.is_held) {  // Its entries wait in those of a spare variable.
      Builder entry(&*write.at->getFunction()->getEntryBlock().getFirstInsertionPt());
      Value* spare = entry.CreateAlloca(bulk.source->getType());
      Builder loaded(bulk.source->getNextNode());
      loaded.SetCurrentDebugLocation(bulk.source->getDebugLoc());
      runtime_.Call(loaded, "__bastion_copy", {spare, source, size});
      source = spare;
    }
    runtime_.Call(builder, "__bastion_move_bytes", {write.address, source, size});
  }

  void Record(StoreInst& store, uint8_t shadow_class) {
    Value* value = store.getValueOperand();
    if (shadow_class == SHADOW_CLASS_ANY && IsWord(value->getType()))
      return Word(store, "__bastion_guest_write");
    if (!value->getType()->isPointerTy() || MayRace(store))
      return InstrumentStore(store, shadow_class, twins_, runtime_);
    Builder builder(store.getNextNode());
    builder.SetCurrentDebugLocation(store.getDebugLoc());
    runtime_.Call(
        builder, "ctx_write_mem_word",
        {store.getPointerOperand(), twins_.At(builder, value), builder.getInt64(shadow_class)});
  }

  void Word(StoreInst& store, StringRef name) {
    Builder builder(store.getNextNode());
    builder.SetCurrentDebugLocation(store.getDebugLoc());
    Value* value = store.getValueOperand();
    runtime_.Call(
        builder, name,
        {store.getPointerOperand(), builder.getInt64(*SizeOfAccess(kept_.module, value->getType())),
         twins_.At(builder, value)});
  }

  void Range(const FieldWrite& write, StringRef name) {
    Builder builder(write.at->getNextNode());
    builder.SetCurrentDebugLocation(write.at->getDebugLoc());
    SmallVector<Value*> arguments{write.address, builder.getInt64(*write.size)};
    if (name == "__bastion_refresh") arguments.push_back(builder.getFalse());
    runtime_.Call(builder, name, arguments);
  }

  void Update(const FieldWrite& write) {
    auto& store = cast<StoreInst>(*write.at);
    if (!IsWord(store.getValueOperand()->getType())) return Range(write, "__bastion_refresh");
    LoadInst* copied = CopiedByte(store);
    if (copied == nullptr || !kept_.IsKeptUp(copied->getPointerOperand()) ||
        kept_.spots.Name(copied->getPointerOperand()).holder.owner != nullptr)
      return Word(store, write.size == 1U ? "__bastion_update" : "__bastion_update_apart");
    Builder builder(store.getNextNode());
    builder.SetCurrentDebugLocation(store.getDebugLoc());
    runtime_.Call(builder, "__bastion_update_copied", {write.address, copied->getPointerOperand()});
  }

  const Kept& kept_;
  Twins& twins_;
  Runtime& runtime_;
  std::set<uint64_t> addressed_sizes_;
};

}  // namespace

void InstrumentStores(const Kept& kept, Twins& twins, Runtime& runtime) {
  StoreWriter writer(kept, twins, runtime);
  for (const FieldWrite& write : kept.cells.writes()) {
    if (write.effect == nullptr && !kept.left.contains(write.at) &&
        write.address->getType()->getPointerAddressSpace() == 0)
      writer.Instrument(write);
  }
}

}  // namespace bastion
