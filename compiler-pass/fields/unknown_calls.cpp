// The instrumentation of a large program's calls of functions that have no model.
#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/fields/library_site.h"
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// How far a function may write through a pointer that comes with no length.
constexpr uint64_t kLongestText = 4096;
constexpr uint64_t kLargestOutput = 256;

class UnknownWriter : LibrarySite {
 public:
  UnknownWriter(const Kept& kept, const TypedCalls::LibraryCall& library, Runtime& runtime)
      : LibrarySite(kept, library, runtime), prototype_(library.declaration) {}

  void Instrument() {
    for (const Use& argument : call_.args()) {
      const unsigned position = argument.getOperandNo();
      const char kind = prototype_.Parameter(position);
      const bool may_write = kind == annotation::kText || kind == annotation::kVoidPointer ||
                             kind == annotation::kPointer;
      if (may_write && argument->getType()->isPointerTy() &&
          !isa<ConstantData, Function>(argument.get()) && !call_.isByValArgument(position))
        InstrumentArgument(position, kind);
    }
    if (!call_.getType()->isPointerTy()) return;
    // strtok goes on writing to a string that it was given before.
    if (prototype_.Result() == annotation::kText && kept_.watches_anything)
      Refresh(IfCalled(after_, &call_), after_.getInt64(kLongestText));
    if (kept_.has_fields) DisownBlock();
  }

 private:
  void Refresh(Value* buffer, Value* size) {
    runtime_.Call(after_, "__bastion_refresh_unsized", {buffer, size});
  }

  // A library's allocator may fill its block, with zeros or with what was in another.
  void DisownBlock() {
    const bool says_so = call_.getCalledOperand()->getName().contains_insensitive("alloc");
    if (!says_so && prototype_.Result() != annotation::kVoidPointer) return;
    Value* size = nullptr;
    for (Value* argument : call_.args()) {
      if (!argument->getType()->isIntegerTy(64) &&
          !(says_so && argument->getType()->isIntegerTy(32)))
        continue;
      Value* factor = after_.CreateBinaryIntrinsic(Intrinsic::umax, ToWord(after_, argument),
                                                   after_.getInt64(1));
      size = size != nullptr ? after_.CreateMul(size, factor) : factor;
    }
    if (size != nullptr)
      runtime_.Call(after_, "__bastion_disown", {IfCalled(after_, &call_), size});
  }

  // A stream such as zlib's holds each buffer as a pointer, with its length next.
  void RefreshStream(Value* pointer) {
    const Spot spot = kept_.spots.Name(pointer);
    Type* type =
        spot.kind == Spot::kHolder && !spot.is_in_system_struct ? spot.holder.type() : nullptr;
    for (User* user : type == nullptr && !isa<Constant>(pointer) ? to_vector(pointer->users())
                                                                 : SmallVector<User*>()) {
      const auto* gep = dyn_cast<GetElementPtrInst>(user);
      if (gep != nullptr && gep->getParent() == call_.getParent())
        type = gep->getSourceElementType();
    }
    auto* stream = dyn_cast_or_null<StructType>(type);
    if (stream == nullptr || !kept_.spots.structs().IsSystem(kept_.spots.structs().Of(stream)) ||
        stream->getName().contains("std::"))
      return;
    for (unsigned i = 0; i + 1 < stream->getNumElements(); ++i) {
      Type* length = stream->getElementType(i + 1);
      if (!stream->getElementType(i)->isPointerTy() ||
          (!length->isIntegerTy(32) && !length->isIntegerTy(64)))
        continue;
      Value* buffer =
          before_.CreateLoad(before_.getPtrTy(), before_.CreateStructGEP(stream, pointer, i));
      Value* size = before_.CreateLoad(length, before_.CreateStructGEP(stream, pointer, i + 1));
      Refresh(buffer, size);
    }
  }

  // iconv and its like are given a pointer to the pointer that they write through.
  void RefreshCursor(Value* cursor) {
    const auto is_pointer = [](const Spot& spot) {
      return spot.kind == Spot::kHolder && spot.holder.type()->isPointerTy();
    };
    if (none_of(kept_.spots.Resolve(cursor), is_pointer)) return;
    Value* buffer = runtime_.Call(before_, "__bastion_pointer_at", {cursor});
    runtime_.Call(after_, "__bastion_refresh_unsized",
                  {buffer, after_.getInt64(BASTION_LARGEST_WATCHED)});
  }

  void InstrumentArgument(unsigned position, char kind) {
    Value* argument = call_.getArgOperand(position);
    const Spot spot = kept_.spots.Name(argument);
    const uint64_t named_size =
        spot.kind == Spot::kHolder ? kept_.spots.structs().SizeOf(spot.holder.type()) : 0;
    // A guest may pass the address of a field that its host tracks by name alone.
    if (spot.kind == Spot::kHolder && kept_.ClassOf(spot.holder) == SHADOW_CLASS_ANY) {
      runtime_.Call(after_, "__bastion_adopt", {argument, after_.getInt64(named_size)});
      return;
    }
    const bool has_length = kind != annotation::kPointer && IsLength(call_, position + 1);
    const uint64_t guess = kind == annotation::kText ? kLongestText : kLargestOutput;
    Value* size = has_length ? call_.getArgOperand(position + 1)
                             : after_.getInt64(named_size > 1 ? named_size : guess);
    const bool is_message =
        isa<ConstantInt>(size) && kind == annotation::kVoidPointer && kept_.has_fields;
    if (has_length && spot.kind == Spot::kElsewhere &&
        (is_message || ReturnsHandle(call_, prototype_))) {
      runtime_.Call(after_, "__bastion_disown", {IfCalled(after_, argument), size});
    } else if (kept_.watches_anything &&
               (spot.kind != Spot::kStruct || kind == annotation::kPointer)) {
      Refresh(IfCalled(after_, argument), size);
      if (kind != annotation::kPointer || !kept_.watches_bytes || IsIndirect(call_)) return;
      RefreshStream(argument);
      RefreshCursor(argument);
    }
  }

  const Prototype prototype_;
};

}  // namespace

void InstrumentUnknownCall(const Kept& kept, const TypedCalls::LibraryCall& library,
                           Runtime& runtime) {
  UnknownWriter(kept, library, runtime).Instrument();
}

}  // namespace bastion
