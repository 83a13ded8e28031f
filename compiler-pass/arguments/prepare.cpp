#include "compiler-pass/arguments/prepare.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

#include "compiler-pass/annotations.h"
#include "compiler-pass/arguments/values.h"
#include "metadata/doors.h"

namespace bastion {
namespace {

using namespace llvm;

bool IsFinal(const Function& function, World world) {
  return !function.isDeclarationForLinker() && (world != World::kLibrary || function.isDSOLocal());
}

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
                         *SizeOfAccess(*function.getParent(), type));
    call->setArgOperand(position, copy);
    call->removeParamAttr(position, Attribute::ByVal);
  }
  parameter.removeAttr(Attribute::ByVal);
}

bool IsSameAddress(const Value* one, const Value* other) {
  const auto* first = dyn_cast<GetElementPtrInst>(one);
  const auto* second = dyn_cast<GetElementPtrInst>(other);
  if (first == nullptr || second == nullptr) return one == other;
  return first->getSourceElementType() == second->getSourceElementType() &&
         equal(first->indices(), second->indices());
}

// Whether the function moves the pointer that it loaded on by an amount that varies.
bool Advances(const LoadInst& cursor) {
  return any_of(instructions(*cursor.getFunction()), [&](const Instruction& instruction) {
    const auto* store = dyn_cast<StoreInst>(&instruction);
    if (store == nullptr ||
        !IsSameAddress(store->getPointerOperand(), cursor.getPointerOperand())) {
      return false;
    }
    const auto* next = dyn_cast<GetElementPtrInst>(store->getValueOperand());
    return next != nullptr && !next->hasAllConstantIndices() &&
           any_of(Ancestors(next), [&](const Value* source) {
             const auto* load = dyn_cast<LoadInst>(source);
             return load != nullptr &&
                    IsSameAddress(load->getPointerOperand(), cursor.getPointerOperand());
           });
  });
}

bool IsAllocator(const Function& function, const FunctionSet& known) {
  const StringRef prototype = function.getFnAttribute(annotation::kPrototype).getValueAsString();
  if (!prototype.starts_with("v") || !prototype.contains(annotation::kScalar)) return false;
  bool grows = false;
  for (const Instruction& instruction : instructions(function)) {
    if (isa<MemIntrinsic>(instruction)) return false;
    const auto* exit = dyn_cast<ReturnInst>(&instruction);
    if (exit == nullptr) continue;
    for (const Value* source : Ancestors(exit->getReturnValue())) {
      if (const auto* call = dyn_cast<CallBase>(source)) {
        if (!IsAllocation(*call) && !known.contains(DirectCallee(*call))) return false;
        grows = true;
      } else if (const auto* load = dyn_cast<LoadInst>(source)) {
        // posix_memalign gives its block through a local.
        const bool is_output =
            isa<AllocaInst>(load->getPointerOperand()) &&
            any_of(load->getPointerOperand()->users(), [](const User* user) {
              const auto* call = dyn_cast<CallBase>(user);
              return call != nullptr && call->getCalledOperand()->getName() == "posix_memalign";
            });
        if (!is_output && !Advances(*load)) return false;
        grows |= is_output;
      } else if (isa<Argument, GlobalValue, ConstantExpr>(source)) {
        return false;
      }
    }
  }
  return grows;
}

// Decides which functions to copy, and copies them.
class Cloner {
 public:
  Cloner(World world, const FunctionSet& allocators) : world_(world), allocators_(allocators) {}

  Clones Run(Module& module) {
    constexpr uint64_t kLeastBudget = 20'000;
    std::vector<CallBase*> calls;
    for (Function& function : module) {
      if (!function.isDeclarationForLinker()) append_range(calls, HelperCalls(function));
    }
    // The smallest first, until the module has doubled.
    stable_sort(calls, [&](CallBase* one, CallBase* other) {
      return Weight(*one->getCalledFunction()) < Weight(*other->getCalledFunction());
    });
    const uint64_t budget = std::max<uint64_t>(kLeastBudget, module.getInstructionCount());
    uint64_t spent = 0;
    erase_if(calls, [&](CallBase* call) {
      spent += Weight(*call->getCalledFunction());
      return spent > budget;
    });
    for (CallBase* call : calls) Clone(*call);
    return std::move(clones_);
  }

 private:
  static constexpr unsigned kTooHeavy = 200;

  // Whether it returns a pointer, or writes through a parameter to memory of no particular struct.
  static bool HandlesMemory(const Function& function) {
    return function.getReturnType()->isPointerTy() ||
           any_of(instructions(function), [](const Instruction& instruction) {
             const Value* target = getLoadStorePointerOperand(&instruction);
             if (isa<LoadInst>(instruction)) return false;
             const auto* call = dyn_cast<CallBase>(&instruction);
             if (call != nullptr && call->arg_size() != 0 && !call->isLifetimeStartOrEnd()) {
               const Function* callee = DirectCallee(*call);
               const auto model =
                   callee == nullptr ? std::nullopt : ModelOf(callee->getName(), *call);
               return model && !model->effects.empty();
             }
             return target != nullptr && any_of(Ancestors(target), IsaPred<Argument>);
           });
  }

  // Its size with all the helpers that it calls; kTooHeavy if it is not to be copied.
  unsigned Weight(Function& function) {
    const auto [entry, added] = weights_.try_emplace(&function, kTooHeavy);  // Ends a recursion.
    if (!added) return entry->second;
    if (!IsFinal(function, world_) || function.isVarArg() || allocators_.contains(&function) ||
        function.hasFnAttribute(Attribute::Naked) || function.hasSection() ||
        function.getInstructionCount() >= kTooHeavy || !HandlesMemory(function)) {
      return kTooHeavy;
    }
    unsigned weight = function.getInstructionCount();
    for (Instruction& instruction : instructions(function)) {
      const auto* call = dyn_cast<CallBase>(&instruction);
      if (instruction.getParent()->hasAddressTaken()) return kTooHeavy;
      if (call == nullptr) continue;
      // A sensitive site stays one site, and assembly may define symbols.
      Function* callee = DirectCallee(*call);
      if (callee == nullptr || callee == &function || call->isMustTailCall()) return kTooHeavy;
      const Door* door = FindDoor(callee->getName());
      if (door != nullptr && door->routes.front().call->group != CallGroup::kFiles)
        return kTooHeavy;
      if (const unsigned inner = Weight(*callee); inner < kTooHeavy) weight += inner;
    }
    return weights_[&function] = std::min(weight, kTooHeavy);
  }

  std::vector<CallBase*> HelperCalls(Function& function) {
    std::vector<CallBase*> calls;
    for (Instruction& instruction : instructions(function)) {
      auto* call = dyn_cast<CallBase>(&instruction);
      Function* callee = call == nullptr ? nullptr : call->getCalledFunction();
      if (callee == nullptr || Original(callee) == Original(&function) ||
          Weight(*Original(callee)) >= kTooHeavy)
        continue;
      // In a copy even a function's only call needs its own, since the original has one too.
      if (clones_.contains(&function) || clones_.contains(callee) || !callee->hasOneUse() ||
          Weight(function) < kTooHeavy) {
        calls.push_back(call);
      }
    }
    return calls;
  }

  Function* Original(Function* function) const {
    Function* original = clones_.lookup(function);
    return original != nullptr ? original : function;
  }

  void Clone(CallBase& call) {
    Function* original = Original(call.getCalledFunction());
    if (!active_.insert(original).second) return;
    ValueToValueMapTy values;
    Function* copy = CloneFunction(original, values);
    copy->setLinkage(GlobalValue::InternalLinkage);
    copy->setComdat(nullptr);
    call.setCalledFunction(copy);
    clones_.insert({copy, original});
    for (CallBase* inner : HelperCalls(*copy)) Clone(*inner);
    active_.erase(original);
  }

  World world_;
  const FunctionSet& allocators_;
  DenseMap<const Function*, unsigned> weights_;
  DenseSet<const Function*> active_;
  Clones clones_;
};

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

FunctionSet FindAllocators(Module& module, World world) {
  FunctionSet allocators;
  for (bool changed = true; changed;) {
    changed = false;
    for (Function& function : module) {
      if (!IsFinal(function, world) || allocators.contains(&function)) continue;
      if (IsAllocator(function, allocators)) changed |= allocators.insert(&function);
    }
  }
  return allocators;
}

Clones CloneHelpers(Module& module, World world, const FunctionSet& allocators) {
  return Cloner(world, allocators).Run(module);
}

void DropClones(const Clones& clones, DenseSet<const Function*> changed) {
  for (const auto& [copy, original] : reverse(clones)) {
    if (!changed.contains(copy)) continue;
    for (const User* call : copy->users()) changed.insert(cast<Instruction>(call)->getFunction());
  }
  for (const auto& [copy, original] : clones) {
    // An original that was changed expects twins, which this copy's caller does not pass.
    if (changed.contains(copy) || changed.contains(original)) continue;
    copy->replaceAllUsesWith(original);
    copy->eraseFromParent();
  }
}

}  // namespace bastion
