#include "compiler-pass/ir/tail_calls.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>
#include <vector>

namespace bastion {
namespace {

// A function, or all the functions that one site type may call.
struct TailNode {
  std::vector<TailNode*> next;
  unsigned cycle = 0;
};

}  // namespace
}  // namespace bastion

// NOLINTBEGIN(readability-identifier-naming): LLVM's names.
template <>
struct llvm::GraphTraits<bastion::TailNode*> {
  using NodeRef = bastion::TailNode*;
  using ChildIteratorType = std::vector<NodeRef>::iterator;
  static NodeRef getEntryNode(NodeRef root) { return root; }
  static ChildIteratorType child_begin(NodeRef node) { return node->next.begin(); }
  static ChildIteratorType child_end(NodeRef node) { return node->next.end(); }
};
// NOLINTEND(readability-identifier-naming)

namespace bastion {
namespace {

using namespace llvm;

// Whether nothing but jumps lies between the call and a return of its result.
bool InTailPosition(const CallInst& call) {
  constexpr int kMostJumps = 16;
  const Value* result = &call;
  const Instruction* next = call.getNextNode();
  for (int jumps = 0; jumps < kMostJumps; ++jumps) {
    while (next->isLifetimeStartOrEnd() || next->isDebugOrPseudoInst()) next = next->getNextNode();
    if (const auto* exit = dyn_cast<ReturnInst>(next)) {
      return exit->getReturnValue() == nullptr || exit->getReturnValue() == result;
    }
    const auto* jump = dyn_cast<BranchInst>(next);
    if (jump == nullptr || jump->isConditional()) return false;
    for (const PHINode& phi : jump->getSuccessor(0)->phis()) {
      if (phi.getIncomingValueForBlock(jump->getParent()) == result) result = &phi;
    }
    next = jump->getSuccessor(0)->getFirstNonPHI();
  }
  return false;
}

class TailGraph {
 public:
  TailGraph(const Module& module, const CallTypes& types) : types_(types) {
    for (const Function& function : module) {
      if (!function.isDeclaration() && function.hasAddressTaken()) taken_.push_back(&function);
    }
  }

  TailNode* Of(const Function* function) {
    const auto [entry, added] = functions_.try_emplace(function);
    if (added) root_.next.push_back(&entry->second);
    return &entry->second;
  }

  TailNode* TargetOf(const CallInst& call) {
    if (const Function* callee = DirectCallee(call)) return Of(callee);
    const auto [entry, added] = site_types_.try_emplace(CallTypes::OfSite(call));
    if (!added) return &entry->second;
    for (const Function* function : taken_) {
      if (types_.MayCall(call, *function)) entry->second.next.push_back(Of(function));
    }
    return &entry->second;
  }

  void NumberCycles() {
    unsigned number = 0;
    for (auto component = scc_begin(&root_); !component.isAtEnd(); ++component) {
      ++number;
      for (TailNode* node : *component) node->cycle = number;
    }
  }

 private:
  const CallTypes& types_;
  std::vector<const Function*> taken_;
  TailNode root_;
  std::map<const Function*, TailNode> functions_;
  std::map<TypeId, TailNode> site_types_;
};

void ReturnAtOnce(CallInst& call) {
  const Function& function = *call.getFunction();
  BasicBlock* block = call.getParent();
  changeToUnreachable(call.getNextNode());
  block->getTerminator()->eraseFromParent();
  ReturnInst::Create(call.getContext(), function.getReturnType()->isVoidTy() ? nullptr : &call,
                     block)
      ->setDebugLoc(call.getDebugLoc());
  call.setTailCall();
}

// A callee might be given the address of a local, which must then outlive the call.
bool HasLocals(const Function& function) {
  return function.callsFunctionThatReturnsTwice() || function.isVarArg() ||
         any_of(function.args(), [](const Argument& one) { return one.hasByValAttr(); }) ||
         any_of(instructions(function), IsaPred<AllocaInst>);
}

}  // namespace

CallSet FindLoopingTailCalls(const Module& module, const CallTypes& types) {
  TailGraph graph(module, types);
  std::vector<const CallInst*> candidates;
  CallSet looping;
  for (const Function& function : module) {
    for (const Instruction& instruction : instructions(function)) {
      const auto* call = dyn_cast<CallInst>(&instruction);
      if (call == nullptr || isa<IntrinsicInst>(call) || call->isInlineAsm()) continue;
      if (call->isMustTailCall()) {
        looping.insert(call);
      } else if (function.hasOptNone() || call->isNoTailCall() || !InTailPosition(*call)) {
        continue;
      }
      TailNode* target = graph.TargetOf(*call);
      graph.Of(&function)->next.push_back(target);
      candidates.push_back(call);
    }
  }
  graph.NumberCycles();
  for (const CallInst* call : candidates) {
    if (graph.Of(call->getFunction())->cycle == graph.TargetOf(*call)->cycle) looping.insert(call);
  }
  return looping;
}

void SettleTailCalls(Module& module, const CallSet& looping) {
  for (Function& function : module) {
    std::vector<CallInst*> kept;
    for (Instruction& instruction : instructions(function)) {
      auto* call = dyn_cast<CallInst>(&instruction);
      if (call == nullptr || call->isMustTailCall()) continue;
      if (looping.contains(call)) {
        kept.push_back(call);
      } else if (IsIndirect(*call)) {
        call->setTailCallKind(CallInst::TCK_NoTail);
      }
    }
    if (kept.empty() || HasLocals(function)) continue;
    for (CallInst* call : kept) ReturnAtOnce(*call);
    removeUnreachableBlocks(function);
  }
}

}  // namespace bastion
