#include "compiler-pass/arguments/effects.h"

namespace bastion {

using namespace llvm;

void InstrumentStore(StoreInst& store, uint8_t shadow_class, Twins& twins, Runtime& runtime) {
  Builder builder(store.getNextNode());
  builder.SetCurrentDebugLocation(store.getDebugLoc());
  Value* address = store.getPointerOperand();
  Value* value = store.getValueOperand();
  const auto size_of = [&](Value* part) {
    return builder.getInt64(*SizeOfAccess(*store.getModule(), part->getType()));
  };
  if (!HasTwin(value->getType())) {
    runtime.Call(builder, "__bastion_record",
                 {address, address, size_of(value), builder.getInt64(shadow_class)});
    return;
  }
  ForEachWord(builder, twins.At(builder, value),
              [&](unsigned /*index*/, Value* word, uint64_t offset) {
                runtime.Call(builder, "ctx_write_mem",
                             {builder.CreatePtrAdd(address, builder.getInt64(offset)),
                              size_of(word), word, builder.getInt64(shadow_class)});
              });
  if (!MayRace(store)) return;
  Builder before(&store);
  Value* ticket = runtime.Call(before, "__bastion_begin_write", {address});
  runtime.Call(builder, "__bastion_end_write",
               {address, size_of(value), builder.getInt64(shadow_class), ticket});
}

Value* TargetOf(Builder& builder, CallBase& call, const Effect& effect) {
  Value* target = effect.target == kResult ? &call : call.getArgOperand(effect.target);
  if (effect.indirect && effect.kind != Effect::kUser)
    target = builder.CreateLoad(builder.getPtrTy(), target);
  if (effect.least == INT64_MIN) return target;
  Value* result = call.getType()->isPointerTy() ? ToWord(builder, &call)
                                                : builder.CreateSExt(&call, builder.getInt64Ty());
  Value* happened = builder.CreateAnd(builder.CreateICmpSGE(result, builder.getInt64(effect.least)),
                                      builder.CreateICmpSLE(result, builder.getInt64(effect.most)));
  return builder.CreateSelect(happened, target, ConstantPointerNull::get(builder.getPtrTy()));
}

Value* SizeOf(Builder& builder, CallBase& call, const Effect& effect, Value* target, Twins& twins,
              Runtime& runtime) {
  if (effect.extent.kind != Extent::kPointedLength)
    return twins.SizeOf(builder, call, effect.extent, target);
  // With no buffer, the length need not be there either.
  Value* buffer = call.getArgOperand(effect.target);
  Value* length = call.getArgOperand(effect.extent.operand);
  Builder before(&call);
  Value* capacity = runtime.Call(before, "__bastion_socket_length", {buffer, length});
  Value* used = runtime.Call(builder, "__bastion_socket_length", {buffer, length});
  return builder.CreateBinaryIntrinsic(Intrinsic::umin, capacity, used);
}

void ReplaceResize(CallBase& call, const Effect& effect, Runtime& runtime) {
  Builder builder(&call);
  Value* size = call.getArgOperand(effect.extent.operand);
  if (effect.extent.factor != kNoParameter) {
    Value* product = builder.CreateBinaryIntrinsic(Intrinsic::umul_with_overflow, size,
                                                   call.getArgOperand(effect.extent.factor));
    size =
        builder.CreateSelect(builder.CreateExtractValue(product, 1), builder.getInt64(UINT64_MAX),
                             builder.CreateExtractValue(product, 0));
  }
  call.replaceAllUsesWith(
      runtime.Call(builder, "__bastion_realloc", {call.getArgOperand(effect.source), size}));
  if (auto* invoke = dyn_cast<InvokeInst>(&call)) {
    invoke->getUnwindDest()->removePredecessor(invoke->getParent());
    builder.CreateBr(invoke->getNormalDest());
  }
  call.eraseFromParent();
}

}  // namespace bastion
