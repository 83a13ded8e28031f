// The instrumentation of what a large program's library calls write, where that is known.
#include <llvm/IR/IntrinsicInst.h>
#include <sys/mman.h>

#include "compiler-pass/arguments/effects.h"
#include "compiler-pass/fields/library_site.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// Whether a write of varying size is to an array that ends before its struct does. What overflows
// it must not pass for a write to the rest.
bool IsBounded(const FieldWrite& write, const Spot& spot) {
  const Holder& holder = spot.holder;
  return !write.size && spot.kind == Spot::kHolder && holder.type()->isArrayTy() &&
         holder.type()->getArrayNumElements() != 0 &&
         (holder.owner == nullptr || holder.field + 1 < holder.owner->getNumElements());
}

// A variable that only memcpy touches carries a word from one place to another, whatever it means.
bool IsGoBetween(const Value* address) {
  return isa<AllocaInst>(address) && all_of(address->users(), [](const User* user) {
           return isa<MemTransferInst, LifetimeIntrinsic>(user);
         });
}

class LibraryWriter : LibrarySite {
 public:
  LibraryWriter(const Kept& kept, const TypedCalls::LibraryCall& library, Twins& twins,
                Runtime& runtime)
      : LibrarySite(kept, library, runtime), twins_(twins) {}

  // Returns the effect of a realloc, which must wait until nothing else needs the call.
  const Effect* Instrument() {
    const StringRef name =
        library_.declaration != nullptr ? LibraryName(library_.declaration->getName()) : "";
    if (InstrumentMapping(name) || InstrumentScatter(name)) return nullptr;
    if (library_.model == nullptr) InstrumentUnknownCall(kept_, library_, runtime_);
    if (library_.model != nullptr && library_.model->reorders != kNoParameter &&
        call_.arg_size() > 2) {
      Value* size = before_.CreateMul(ToWord(before_, call_.getArgOperand(1)),
                                      ToWord(before_, call_.getArgOperand(2)));
      for (Builder* builder : {&before_, &after_})
        runtime_.Call(*builder, "__bastion_disown",
                      {IfCalled(*builder, call_.getArgOperand(0)), size});
    }
    for (const FieldWrite* write : kept_.cells.WritesBy(call_)) {
      if (write->call != &library_) continue;
      if (write->effect->kind == Effect::kResize && !IsIndirect(call_)) return write->effect;
      InstrumentEffect(*write);
    }
    return nullptr;
  }

 private:
  bool InstrumentMapping(StringRef name) {
    if (!call_.getType()->isPointerTy()) return false;
    if ((name == "mmap" || name == "mmap64") && call_.arg_size() == 6) {
      runtime_.Call(after_, "__bastion_mapped",
                    {IfCalled(after_, &call_), call_.getArgOperand(1), call_.getArgOperand(3)});
    } else if (name == "mremap" && call_.arg_size() >= 4) {
      runtime_.Call(
          after_, "__bastion_mapped",
          {IfCalled(after_, &call_), call_.getArgOperand(2), after_.getInt64(MAP_SHARED)});
    } else if (name == "shmat" && call_.arg_size() == 3) {
      runtime_.Call(after_, "__bastion_attached",
                    {IfCalled(after_, &call_), call_.getArgOperand(0)});
    } else {
      return false;
    }
    return true;
  }

  bool InstrumentScatter(StringRef name) {
    const bool is_vector = name == "readv" || name.starts_with("preadv");
    if ((!is_vector && name != "recvmsg") || call_.arg_size() < 3 ||
        !call_.getType()->isIntegerTy(64))
      return false;
    if (!kept_.watches_anything) return true;
    Value* parts = IfCalled(after_, call_.getArgOperand(1));
    if (is_vector) {
      runtime_.Call(after_, "__bastion_refresh_vector", {parts, call_.getArgOperand(2), &call_});
    } else {
      runtime_.Call(after_, "__bastion_refresh_message", {parts, &call_});
    }
    return true;
  }

  bool ResolvesToStruct(Value* address) const {
    return any_of(kept_.spots.Resolve(address),
                  [](const Spot& spot) { return spot.kind == Spot::kStruct; });
  }

  bool ResolvesToTrackedStruct(Value* address) const {
    return any_of(kept_.spots.Resolve(address), [&](const Spot& spot) {
      return spot.kind == Spot::kStruct && kept_.HasClosedCell(spot, std::nullopt);
    });
  }

  // Whether structs may be laid over an array, as over a pool.
  bool MayHoldFields(const Holder& array) const {
    return kept_.has_fields && kept_.cells[array].is_open;
  }

  // Whether a copy takes a struct out of memory in which it was only bytes.
  bool Imports(const FieldWrite& write, const Spot& target) const {
    const Spot source = kept_.spots.Name(write.source());
    const auto is_from_library = [&](const Value* root) {
      return root->getType()->isPointerTy() &&
             kept_.spots.Name(const_cast<Value*>(root)).is_from_library;
    };
    if (kept_.spots.ScalarAt(target, write.size)) return true;
    if (source.kind == Spot::kStruct) return false;
    if (target.kind == Spot::kElsewhere && kept_.spots.ScalarAt(source, write.size) &&
        IsGoBetween(write.source()))
      return true;
    const auto* copy = dyn_cast<MemTransferInst>(&call_);
    const bool is_typed =
        target.kind == Spot::kStruct ||
        (target.kind == Spot::kElsewhere && write.size && copy != nullptr &&
         copy->getDestAlign().valueOrOne() > Align(1) && !target.is_in_system_struct);
    const bool is_raw = copy == nullptr || copy->getSourceAlign().valueOrOne() == Align(1) ||
                        source.kind == Spot::kHolder ||
                        any_of(Ancestors(write.source()), is_from_library);
    return is_typed && is_raw;
  }

  void InstrumentCopy(const FieldWrite& write, const Spot& spot, Value* target, Value* size) {
    Value* source = twins_.At(after_, write.source());
    const auto* constant = dyn_cast<GlobalVariable>(RootOf(write.source()));
    const bool is_literal = constant != nullptr && constant->isConstant() &&
                            constant->getValueType()->isArrayTy() &&
                            constant->getValueType()->getArrayElementType()->isIntegerTy(8);
    const bool is_string = write.effect->extent.kind == Extent::kString;
    if (!is_string && (kept_.has_fields || kept_.spots.ScalarAt(spot, write.size)) &&
        Imports(write, spot)) {
      runtime_.Call(after_, "__bastion_adopt", {target, size});
      return;
    }
    const bool is_text = is_string || is_literal || !kept_.has_fields ||
                         (IsBounded(write, spot) && spot.holder.owner != nullptr &&
                          !MayHoldFields(spot.holder) && !ResolvesToStruct(write.source()));
    // An untracked field may lie under entries that are out of date.
    const Spot from = kept_.spots.Name(write.source());
    const auto scalar = kept_.spots.ScalarAt(from, write.size);
    if (scalar && !shadow_is_watched(kept_.ClassOf(scalar->holder))) {
      runtime_.Call(after_, "__bastion_refresh", {target, size, after_.getFalse()});
    } else if (is_text) {
      if (kept_.watches_anything)
        runtime_.Call(after_, "__bastion_move_text", {target, source, size});
    } else {
      const auto* copy = dyn_cast<MemTransferInst>(&call_);
      const bool is_struct =
          write.size && (spot.kind == Spot::kStruct || from.kind == Spot::kStruct ||
                         (copy != nullptr && copy->getSourceAlign().valueOrOne() > Align(1)));
      runtime_.Call(after_, is_struct ? "__bastion_move_struct" : "__bastion_move_bytes",
                    {target, source, size});
    }
    const auto is_watched = [&](const Spot& to) {
      return to.kind == Spot::kHolder && kept_.HasWatched(to, 1);
    };
    if (!kept_.IsKeptUp(write.source()) && any_of(kept_.spots.Resolve(write.address), is_watched))
      runtime_.Call(after_, "__bastion_refresh", {target, size, after_.getFalse()});
  }

  void InstrumentOutput(const FieldWrite& write, const Spot& spot, Value* target, Value* size) {
    Value* damaged = twins_.InputsDamaged(call_, *library_.model);
    const auto slot = kept_.spots.ScalarAt(spot, 1);
    const uint8_t shadow_class =
        slot && !write.effect->indirect ? kept_.ClassOf(slot->holder) : uint8_t{0};
    if (shadow_class != SHADOW_CLASS_NONE && spot.kind == Spot::kHolder &&
        !shadow_is_watched(shadow_class)) {
      runtime_.Call(
          after_, "__bastion_record",
          {target, target, size,
           after_.CreateSelect(damaged, after_.getInt64(0), after_.getInt64(shadow_class))});
      return;
    }
    // A struct of the program's comes only from a read of raw bytes, and is asked for by its size.
    const bool is_message = write.effect->pointers.name == kKernel &&
                            spot.kind == Spot::kElsewhere && call_.arg_size() > 2 &&
                            isa<ConstantInt>(call_.getArgOperand(2));
    if (kept_.has_fields && !write.effect->indirect && spot.kind != Spot::kHolder &&
        (is_message || ResolvesToTrackedStruct(write.address))) {
      runtime_.Call(after_, "__bastion_adopt", {target, size});
    } else if (kept_.watches_anything) {
      if (shadow_class != SHADOW_CLASS_NONE)
        runtime_.Call(after_, "__bastion_keep_watching", {target, size});
      runtime_.Call(after_, "__bastion_refresh", {target, size, damaged});
    }
  }

  Value* Clamp(Value* size, Value* address, const Holder& array) {
    Value* start = address;
    while (auto* gep = dyn_cast<GEPOperator>(start)) {
      if (gep->getResultElementType() == array.type() ||
          kept_.spots.Name(gep->getPointerOperand()).holder != array)
        break;
      start = gep->getPointerOperand();
    }
    Value* used = after_.CreateSub(ToWord(after_, address), ToWord(after_, start));
    Value* room =
        after_.CreateSub(after_.getInt64(kept_.spots.structs().SizeOf(array.type())), used);
    return after_.CreateBinaryIntrinsic(Intrinsic::smin, size, room);
  }

  void InstrumentEffect(const FieldWrite& write) {
    const Effect& effect = *write.effect;
    const Spot spot = effect.indirect ? Spot() : kept_.spots.Name(write.address);
    const bool precedes = effect.kind == Effect::kRelease || effect.kind == Effect::kErase;
    const Pointers& result = library_.model->result;
    if (result.kind == Pointers::kRecord && kept_.buffers.watched().records.contains(result.name)) {
      Value* record = IfCalled(after_, &call_);
      if (effect.kind == Effect::kUser) {
        runtime_.Call(after_, "__bastion_record_user",
                      {record, after_.getInt64(SHADOW_CLASS_WATCHED)});
      } else {
        runtime_.Call(after_, "__bastion_watch", {record, after_.getInt64(effect.extent.bytes)});
      }
      return;
    }
    if (effect.kind == Effect::kAddresses || effect.kind == Effect::kUser ||
        (write.size && !kept_.Matters(spot, write.size)))
      return;
    // Through a pointer that went elsewhere, the arguments may mean anything.
    if (IsIndirect(call_) && (effect.indirect || effect.extent.kind == Extent::kPointedLength))
      return;
    Builder& builder = precedes ? before_ : after_;
    Value* target = IfCalled(builder, TargetOf(builder, call_, effect));
    Value* size = SizeOf(builder, call_, effect, target, twins_, runtime_);
    if (IsBounded(write, spot) && !precedes) size = Clamp(size, write.address, spot.holder);
    if (effect.kind == Effect::kCopy) return InstrumentCopy(write, spot, target, size);
    if (effect.kind == Effect::kOutput) return InstrumentOutput(write, spot, target, size);
    if (effect.kind == Effect::kRelease) {
      runtime_.Call(builder, "__bastion_release", {target});
    } else if (effect.kind == Effect::kErase) {
      runtime_.Call(builder, "__bastion_unmapped", {target, size});
    } else if (effect.kind == Effect::kResize) {
      runtime_.Call(builder, "__bastion_disown", {target, size});
    } else if (IsBounded(write, spot) && !MayHoldFields(spot.holder)) {
      runtime_.Call(builder, "__bastion_refresh", {target, size, builder.getFalse()});
    } else {
      const bool is_zero =
          effect.source == kNoParameter || ConstantOf(call_.getArgOperand(effect.source)) == 0U;
      runtime_.Call(builder, is_zero ? "__bastion_adopt_zeros" : "__bastion_adopt", {target, size});
    }
  }

  Twins& twins_;
};

}  // namespace

Resizes InstrumentLibraryCalls(const Kept& kept, Twins& twins, Runtime& runtime) {
  Resizes resizes;
  for (const TypedCalls::LibraryCall& library : kept.calls.library_calls()) {
    if (isa<CallBrInst>(library.call) || library.call->doesNotReturn() ||
        kept.left.contains(library.call))
      continue;
    if (const Effect* resize = LibraryWriter(kept, library, twins, runtime).Instrument())
      resizes.emplace_back(library.call, resize);
  }
  return resizes;
}

}  // namespace bastion
