#include "compiler-pass/instrument/operands.h"

#include "compiler-pass/analysis/points_to.h"

namespace bastion {
namespace {

using namespace llvm;

Value* NumberAt(Builder& builder, CallBase& call, int position) {
  return builder.CreateSExtOrTrunc(OperandOf(call, position), builder.getInt64Ty());
}

}  // namespace

Value* OnlyIf(Builder& builder, Value* condition, Value* address) {
  return builder.CreateSelect(condition, address, ConstantPointerNull::get(builder.getPtrTy()));
}

Value* IfCalled(Builder& builder, const LibraryCall& library, Value* address) {
  CallBase& call = *library.call;
  for (Function* rival : library.rivals)
    address = OnlyIf(builder, builder.CreateICmpNE(call.getCalledOperand(), rival), address);
  if (!IsIndirect(call) || library.declaration == nullptr) return address;
  return OnlyIf(builder, builder.CreateICmpEQ(call.getCalledOperand(), library.declaration),
                address);
}

Value* TargetOf(Builder& builder, const LibraryCall& library, const Effect& effect,
                Runtime& runtime) {
  CallBase& call = *library.call;
  Value* target = IfCalled(builder, library, OperandOf(call, effect.target));
  if (effect.least != INT64_MIN) {
    Value* result =
        call.getType()->isPointerTy() ? ToWord(builder, &call) : NumberAt(builder, call, kResult);
    target = OnlyIf(builder,
                    builder.CreateAnd(builder.CreateICmpSGE(result, builder.getInt64(effect.least)),
                                      builder.CreateICmpSLE(result, builder.getInt64(effect.most))),
                    target);
  }
  if (!effect.indirect || effect.kind == Effect::kUser) return target;
  return runtime.Call(builder, "__bastion_pointer_at", {target});
}

Value* LimitOf(Builder& builder, CallBase& call, const Extent& extent) {
  if (extent.factor != kNoParameter) return NumberAt(builder, call, extent.factor);
  return builder.getInt64(extent.bytes != 0 ? extent.bytes : INT64_MAX);
}

Value* SizeOf(Builder& builder, CallBase& call, const Extent& extent, Value* target,
              Runtime& runtime) {
  switch (extent.kind) {
    case Extent::kOperand: {
      Value* size = builder.CreateMul(NumberAt(builder, call, extent.operand),
                                      builder.getInt64(extent.bytes));
      return extent.factor != kNoParameter
                 ? builder.CreateMul(size, NumberAt(builder, call, extent.factor))
                 : size;
    }
    case Extent::kString:
    case Extent::kTerminator:
      return runtime.Call(builder, "__bastion_string_size",
                          {target, LimitOf(builder, call, extent)});
    case Extent::kTerminated:
      return builder.CreateBinaryIntrinsic(
          Intrinsic::umin,
          builder.CreateAdd(NumberAt(builder, call, extent.operand), builder.getInt64(1)),
          LimitOf(builder, call, extent));
    case Extent::kPointedLength: {
      // With no buffer, the length need not be there either.
      Value* length = call.getArgOperand(extent.operand);
      Builder before(&call);
      Value* capacity = runtime.Call(before, "__bastion_socket_length",
                                     {call.getArgOperand(extent.operand - 1), length});
      Value* used = runtime.Call(builder, "__bastion_socket_length", {target, length});
      return builder.CreateBinaryIntrinsic(Intrinsic::umin, capacity, used);
    }
    default:
      return builder.getInt64(extent.bytes);
  }
}

}  // namespace bastion
