// Buffers: which calls return a new block, and of what size.
#include <llvm/IR/InstIterator.h>

#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/fields/buffers.h"

namespace bastion {
namespace {

using namespace llvm;

// Each value that a function may return.
SmallSetVector<const Value*, 8> Returned(const Function& function) {
  SmallSetVector<const Value*, 8> values;
  for (const BasicBlock& block : function) {
    if (const auto* exit = dyn_cast<ReturnInst>(block.getTerminator()))
      values.insert(exit->getReturnValue());
  }
  return values;
}

bool IsSameNumber(const Value* value, const Argument& parameter) {
  return (isa<ZExtInst, SExtInst>(value) ? cast<Instruction>(value)->getOperand(0) : value) ==
         &parameter;
}

// Whether a pool's cursor is moved to `size` bytes past the block.
bool IsCarved(const Value& block, const Argument& size) {
  return any_of(block.users(), [&](const User* user) {
    const auto* end = dyn_cast<GetElementPtrInst>(user);
    return end != nullptr && end->getSourceElementType()->isIntegerTy(8) &&
           IsSameNumber(end->getOperand(1), size) && any_of(end->users(), IsaPred<StoreInst>);
  });
}

bool IsAligned(const Value& block, const Argument& size) {
  const auto* load = dyn_cast<LoadInst>(&block);
  return load != nullptr && any_of(load->getPointerOperand()->users(), [&](const User* user) {
           const auto* call = dyn_cast<CallBase>(user);
           return call != nullptr && call->getCalledOperand()->getName() == "posix_memalign" &&
                  IsSameNumber(call->getArgOperand(2), size);
         });
}

}  // namespace

std::optional<unsigned> Buffers::SizeParameter(const Function& function) {
  if (const auto [entry, added] = size_parameters_.try_emplace(&function); !added)
    return entry->second;
  if (!function.getReturnType()->isPointerTy() ||
      Prototype(&function).Result() != annotation::kVoidPointer)
    return std::nullopt;
  for (const Argument& size : function.args()) {
    SmallSetVector<const Value*, 8> blocks = Returned(function);
    bool is_sized = size.getType()->isIntegerTy();
    for (size_t i = 0; is_sized && i < blocks.size(); ++i) {
      const Value& block = *blocks[i];
      if (isa<ConstantPointerNull, UndefValue>(block) || IsCarved(block, size) ||
          IsAligned(block, size))
        continue;
      if (const auto* merge = dyn_cast<PHINode>(&block)) {
        blocks.insert(merge->op_begin(), merge->op_end());
        continue;
      }
      const auto* call = dyn_cast<CallBase>(&block);
      const auto operands = call != nullptr ? SizeOperands(*call) : std::nullopt;
      is_sized = operands && !operands->empty() && all_of(*operands, [&](unsigned operand) {
                   const Value* factor = call->getArgOperand(operand);
                   return IsSameNumber(factor, size) || ConstantOf(factor) == 1U;
                 });
    }
    if (is_sized) return size_parameters_[&function] = size.getArgNo();
  }
  return std::nullopt;
}

std::optional<SmallVector<unsigned, 2>> Buffers::SizeOperands(const CallBase& call) {
  const Function* callee = DirectCallee(call);
  if (callee == nullptr || call.isMustTailCall() ||
      call.getFunctionType() != callee->getFunctionType())
    return std::nullopt;
  using Operands = SmallVector<unsigned, 2>;
  if (!callee->isDeclarationForLinker()) {
    const std::optional<unsigned> size = SizeParameter(*callee);
    return size ? std::optional(Operands{*size}) : std::nullopt;
  }
  const Model* model = calls_.CalleesOf(call).model;
  if (model == nullptr || model->result.kind != Pointers::kNew ||
      model->result.parameter != kNoParameter)
    return std::nullopt;
  if (model->effects.empty()) {
    const StringRef name = callee->getName();
    return Operands{name == "aligned_alloc" || name == "memalign" ? 1U : 0U};
  }
  const Extent& extent = model->effects.front().extent;
  Operands operands;
  for (const int operand : {extent.operand, extent.factor}) {
    if (extent.kind == Extent::kOperand && operand >= 0) operands.push_back(operand);
  }
  return operands;
}

}  // namespace bastion
