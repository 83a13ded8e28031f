#include "compiler-pass/instrument/normalize.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

namespace bastion {
namespace {

using namespace llvm;

bool HasMustTail(const Function& function) {
  const auto is_must_tail = [](const Value* value) {
    const auto* call = dyn_cast<CallBase>(value);
    return call != nullptr && call->isMustTailCall();
  };
  return any_of(function.users(), is_must_tail) ||
         any_of(make_pointer_range(instructions(function)), is_must_tail);
}

void CopyByValueArgument(Argument& parameter) {
  Function& function = *parameter.getParent();
  const unsigned position = parameter.getArgNo();
  Type* type = parameter.getParamByValType();
  for (User* user : function.users()) {
    auto* call = dyn_cast<CallBase>(user);
    if (call == nullptr) continue;
    IRBuilder<> builder(&*call->getFunction()->getEntryBlock().getFirstInsertionPt());
    AllocaInst* copy = builder.CreateAlloca(type);
    copy->setAlignment(std::max(copy->getAlign(), parameter.getParamAlign().valueOrOne()));
    builder.SetInsertPoint(call);
    builder.CreateMemCpy(copy, copy->getAlign(), call->getArgOperand(position), Align(1),
                         function.getDataLayout().getTypeStoreSize(type));
    call->setArgOperand(position, copy);
    call->removeParamAttr(position, Attribute::ByVal);
  }
  parameter.removeAttr(Attribute::ByVal);
}

}  // namespace

void Normalize(Module& module) {
  for (Function& function : module) {
    // The linker keeps a wrapper visible only if --wrap names it.
    Function* wrapper = module.getFunction(("__wrap_" + function.getName()).str());
    if (function.isDeclaration() && wrapper != nullptr && !wrapper->hasLocalLinkage()) {
      function.replaceAllUsesWith(wrapper);
    }
  }
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    removeUnreachableBlocks(function);
    for (BasicBlock& block : function) {
      auto* invoke = dyn_cast<InvokeInst>(block.getTerminator());
      if (invoke == nullptr) continue;
      if (!SplitCriticalEdge(invoke, 0)) FoldSingleEntryPHINodes(invoke->getNormalDest());
    }
    if (!function.hasLocalLinkage() || function.hasAddressTaken()) continue;
    for (Argument& parameter : function.args()) {
      if (parameter.hasByValAttr() && !HasMustTail(function)) CopyByValueArgument(parameter);
    }
  }
}

}  // namespace bastion
