#include "compiler-pass/arguments/values.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/link/call_types.h"
#include "runtime-lib/bastion_runtime.h"

namespace bastion {

using namespace llvm;

bool MayHoldPointer(const Type* type) {
  if (type->isIntegerTy()) return type->getIntegerBitWidth() >= 64;
  return type->isPointerTy() || type->isVectorTy() || any_of(type->subtypes(), MayHoldPointer);
}

Size SizeOfAccess(const Module& module, Type* type) {
  return module.getDataLayout().getTypeStoreSize(type).getKnownMinValue();
}

Size ConstantOf(const Value* value) {
  constexpr int kMostCallers = 4;
  for (int i = 0; i < kMostCallers; ++i) {
    const auto* parameter = dyn_cast<Argument>(value);
    if (parameter == nullptr) break;
    const Function* function = parameter->getParent();
    if (!function->hasLocalLinkage() || !function->hasOneUse() || function->hasAddressTaken())
      break;
    const auto* call = dyn_cast<CallBase>(function->user_back());
    if (call == nullptr) break;
    value = call->getArgOperand(parameter->getArgNo());
  }
  const auto* number = dyn_cast<ConstantInt>(value);
  return number == nullptr ? std::nullopt : Size(number->getLimitedValue());
}

Size ConstantExtent(const CallBase& call, const Extent& extent) {
  if (extent.kind == Extent::kFixed) return extent.bytes;
  if (extent.kind != Extent::kOperand || extent.operand == kResult) return std::nullopt;
  const Size count = ConstantOf(call.getArgOperand(extent.operand));
  const Size factor =
      extent.factor == kNoParameter ? 1 : ConstantOf(call.getArgOperand(extent.factor));
  return count && factor ? Size(*count * *factor * extent.bytes) : std::nullopt;
}

bool IsWord(const Type* type) {
  if (type->isPointerTy()) return type->getPointerAddressSpace() == 0;
  const uint64_t bits = type->getPrimitiveSizeInBits().getKnownMinValue();
  return bits != 0 && bits <= 64 && !type->isPtrOrPtrVectorTy();
}

bool HasTwin(const Type* type) {
  return IsWord(type) ||
         (type->isStructTy() && type->getNumContainedTypes() <= BASTION_RESULT_SLOTS &&
          all_of(type->subtypes(), IsWord));
}

bool IsPure(const Instruction& instruction) {
  if (const auto* intrinsic = dyn_cast<IntrinsicInst>(&instruction)) {
    const auto id = intrinsic->getIntrinsicID();
    return intrinsic->doesNotAccessMemory() && intrinsic->arg_size() != 0 &&
           id != Intrinsic::is_constant && id != Intrinsic::objectsize &&
           (intrinsic->hasFnAttr(Attribute::Speculatable) || id == Intrinsic::expect);
  }
  return isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, GetElementPtrInst, SelectInst,
             FreezeInst, InsertValueInst, ExtractValueInst>(instruction);
}

SmallSetVector<const Value*, 8> Ancestors(const Value* value) {
  SmallSetVector<const Value*, 8> found;
  found.insert(value);
  for (size_t i = 0; i < found.size(); ++i) {
    if (const auto* choice = dyn_cast<SelectInst>(found[i])) {
      found.insert(choice->op_begin() + 1, choice->op_end());
    } else if (const auto* merge = dyn_cast<PHINode>(found[i])) {
      found.insert(merge->op_begin(), merge->op_end());
    } else if (isa<GetElementPtrInst, CastInst, BinaryOperator>(found[i])) {
      found.insert(cast<Instruction>(found[i])->getOperand(0));
    }
  }
  return found;
}

std::string OutputOf(const CallBase& call) {
  const Function* callee = DirectCallee(call);
  return "the output of " + (callee != nullptr ? demangle(callee->getName()) : "a library");
}

}  // namespace bastion
