#include "compiler-pass/fields/field_writes.h"

#include "compiler-pass/arguments/effects.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {

using namespace llvm;

uint8_t Kept::ClassOf(const Holder& holder) const {
  if (const auto found = classes.find(holder); found != classes.end()) return found->second;
  if (buffers.watched().holders.contains(holder)) return SHADOW_CLASS_WATCHED;
  const bool may_be_hosts =
      is_guest && holder.owner != nullptr && !holder.type()->isAggregateType();
  return may_be_hosts ? SHADOW_CLASS_ANY : SHADOW_CLASS_NONE;
}

bool Kept::HasClosedCell(const Spot& spot, Size size) const {
  return any_of(spots.SlotsAt(spot, size), [&](const Slot& slot) {
    const uint8_t shadow_class = ClassOf(slot.holder);
    return shadow_class != SHADOW_CLASS_NONE && !shadow_is_watched(shadow_class);
  });
}

bool Kept::HasWatched(const Spot& spot, Size size) const {
  return any_of(spots.SlotsAt(spot, size),
                [&](const Slot& slot) { return shadow_is_watched(ClassOf(slot.holder)); });
}

bool Kept::IsKeptUp(Value* address) const {
  return watches_bytes || all_of(spots.Resolve(address), [&](const Spot& spot) {
           const auto* global = dyn_cast_or_null<GlobalVariable>(spot.holder.variable);
           return spot.kind == Spot::kHolder &&
                  (HasWatched(spot, 1) || (global != nullptr && global->isConstant()));
         });
}

bool Kept::MayBeWatched(const Holder& holder) const {
  return watches_bytes && (cells[holder].is_open || holder.type()->isAggregateType());
}

bool Kept::Matters(Type* type) const {
  if (Struct own = spots.Own(type))
    return Matters({.kind = Spot::kStruct, .type = own}, std::nullopt);
  // Any struct may be kept in a union, or in an array of bytes.
  if (spots.structs().IsUnion(type) ||
      (type->isArrayTy() && type->getArrayElementType()->isIntegerTy(8)))
    return true;
  return any_of(type->subtypes(), [&](Type* part) { return Matters(part); });
}

bool Kept::Matters(const Spot& spot, Size size) const {
  return spot.kind == Spot::kElsewhere || any_of(spots.SlotsAt(spot, size), [&](const Slot& slot) {
           return ClassOf(slot.holder) != SHADOW_CLASS_NONE || MayBeWatched(slot.holder) ||
                  Matters(slot.holder.type());
         });
}

void InstrumentFieldWrites(const Kept& kept, Twins& twins, Runtime& runtime) {
  Resizes resizes;
  if (kept.keeps_anything()) {
    InstrumentStores(kept, twins, runtime);
    resizes = InstrumentLibraryCalls(kept, twins, runtime);
  }
  // What goes in later runs sooner: a block is watched before what its allocator wrote is recorded.
  InstrumentOrigins(kept, runtime);
  for (const auto& [call, effect] : resizes) ReplaceResize(*call, *effect, runtime);
}

}  // namespace bastion
