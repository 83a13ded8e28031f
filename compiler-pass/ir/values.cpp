#include "compiler-pass/ir/values.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>

namespace bastion {

using namespace llvm;

bool MayHoldPointer(const Type* type) {
  if (type->isIntegerTy()) return type->getIntegerBitWidth() >= 64;
  return type->isPointerTy() || type->isVectorTy() || any_of(type->subtypes(), MayHoldPointer);
}

bool IsWord(const Type* type) {
  if (type->isPointerTy()) return type->getPointerAddressSpace() == 0;
  const uint64_t bits = type->getPrimitiveSizeInBits().getKnownMinValue();
  return bits != 0 && bits <= 64 && !type->isPtrOrPtrVectorTy();
}

uint64_t SizeOfAccess(const Instruction& load_or_store) {
  Type* type = isa<LoadInst, AtomicRMWInst>(load_or_store) ? load_or_store.getType()
               : isa<StoreInst>(load_or_store)             ? load_or_store.getOperand(0)->getType()
                                                           : load_or_store.getOperand(1)->getType();
  return load_or_store.getDataLayout().getTypeStoreSize(type).getKnownMinValue();
}

bool IsPure(const Instruction& instruction) {
  if (const auto* intrinsic = dyn_cast<IntrinsicInst>(&instruction)) {
    const auto id = intrinsic->getIntrinsicID();
    return intrinsic->doesNotAccessMemory() && intrinsic->arg_size() != 0 &&
           id != Intrinsic::is_constant && id != Intrinsic::objectsize;
  }
  return isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, GetElementPtrInst, SelectInst,
             FreezeInst, InsertValueInst, ExtractValueInst, InsertElementInst, ExtractElementInst,
             ShuffleVectorInst>(instruction);
}

Instruction* After(Value* definition) {
  if (auto* parameter = dyn_cast<Argument>(definition)) {
    return &*parameter->getParent()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  }
  auto* instruction = cast<Instruction>(definition);
  if (isa<PHINode>(instruction)) return &*instruction->getParent()->getFirstInsertionPt();
  if (instruction->isTerminator()) return &*instruction->getSuccessor(0)->getFirstInsertionPt();
  return instruction->getNextNode();
}

bool MayCallBefore(const Use& use) {
  const auto* user = cast<Instruction>(use.getUser());
  if (const auto* merge = dyn_cast<PHINode>(user))
    user = merge->getIncomingBlock(use)->getTerminator();
  // Backwards from the use, as far as the definition.
  SmallSetVector<const BasicBlock*, 8> blocks;
  const auto calls_up_to = [&](const BasicBlock& block, const Instruction* last) {
    for (const Instruction* at = last; at != nullptr; at = at->getPrevNode()) {
      if (at == use.get()) return false;
      if (isa<CallBase>(at) && !isa<IntrinsicInst>(at)) return true;
    }
    blocks.insert(pred_begin(&block), pred_end(&block));
    return false;
  };
  if (user == use.get()) return false;
  if (calls_up_to(*user->getParent(), user->getPrevNode())) return true;
  // NOLINTNEXTLINE(modernize-loop-convert): it may grow on the way.
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (calls_up_to(*blocks[i], &blocks[i]->back())) return true;
  }
  return false;
}

}  // namespace bastion
