#include "compiler-pass/instrument/barriers.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/CaptureTracking.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// The name of the alias scope, and of the named metadata that asks for barriers.
constexpr StringLiteral kEscaped = "bastion.escaped";
constexpr unsigned kThroughGs = 256;  // x86's address space.
// One load of eight bytes of the filter covers a range of this size, wherever it starts.
constexpr uint64_t kLargestTested = (7 * SHADOW_LINE_SIZE) + 1;

bool IsExempt(const Instruction& write) {
  const MDNode* scopes = write.getMetadata(LLVMContext::MD_noalias);
  return scopes != nullptr && any_of(scopes->operands(), [](const Metadata* scope) {
           return AliasScopeNode(cast<MDNode>(scope)).getName() == kEscaped;
         });
}

class BarrierWriter {
 public:
  explicit BarrierWriter(Runtime& runtime) : runtime_(runtime) {}

  void AddBarrier(Instruction& write) {
    const auto* intrinsic = dyn_cast<IntrinsicInst>(&write);
    const Intrinsic::ID id =
        intrinsic != nullptr ? intrinsic->getIntrinsicID() : Intrinsic::not_intrinsic;
    const bool is_masked = id == Intrinsic::masked_store || id == Intrinsic::masked_scatter;
    if ((!isa<StoreInst, AtomicRMWInst, AtomicCmpXchgInst, MemIntrinsic>(write) && !is_masked) ||
        IsExempt(write))
      return;
    Value* address = write.getOperand(isa<StoreInst>(write) || is_masked ? 1 : 0);
    if (address->getType()->getPointerAddressSpace() != 0 || IsUncapturedLocal(address)) return;
    BuilderAfter builder(&write);
    const auto wrote = [&](Value* start, Runtime::Argument size) {
      return runtime_.Call(
          builder, "__bastion_wrote",
          {start, size, bastion_selector(0, SHADOW_FIRST_FIELD, SHADOW_CLASS_FOREIGN - 1)});
    };
    Type* stored = write.getOperand(0)->getType();
    if (const auto* bulk = dyn_cast<MemIntrinsic>(&write)) {
      wrote(address, bulk->getLength());
    } else if (id == Intrinsic::masked_scatter) {
      for (unsigned i = 0; i < cast<FixedVectorType>(stored)->getNumElements(); ++i)
        wrote(builder.CreateExtractElement(address, i),
              uint64_t{write.getDataLayout().getTypeStoreSize(stored->getScalarType())});
    } else if (is_masked) {
      wrote(address, uint64_t{write.getDataLayout().getTypeStoreSize(stored)});
    } else {
      const auto* store = dyn_cast<StoreInst>(&write);
      const uint64_t size = SizeOfAccess(write);
      const bool is_aligned = size <= sizeof(uint64_t) && (store == nullptr || store->getAlign() >= size);
      is_aligned ? runtime_.Call(builder, "__bastion_stored", {address, size}) : wrote(address, size);
    }
  }

  void AddTest(CallInst& call) {
    enum Shape : uint8_t { kUntested, kValue, kRun, kRange, kCopy };
    const Shape shape = StringSwitch<Shape>(Runtime::CalleeOf(call))
                            .Cases("ctx_read_mem", "__bastion_stored", kValue)
                            .Cases("__bastion_check_text", "__bastion_check_run",
                                   "__bastion_wrote_run", "__bastion_give_up_run", kRun)
                            .Cases("__bastion_wrote", "__bastion_check", "__bastion_forget",
                                   "__bastion_give_up", kRange)
                            .Case("__bastion_copied", kCopy)
                            .Default(kUntested);
    // With a key, even the filter can be read only by the runtime.
    if (shape == kUntested || (runtime_.options().locks_table && !runtime_.options().is_library))
      return;
    const auto* selector = dyn_cast<ConstantInt>(call.getArgOperand(call.arg_size() - 1));
    if (shape == kValue &&
        (selector == nullptr || (selector->getZExtValue() & BASTION_NEEDS_ENTRY) != 0))
      return;
    Builder builder(&call);
    Value* size = shape == kValue || shape == kRun
                      ? builder.getInt64(1)
                      : call.getArgOperand(shape == kCopy ? 2 : 1);
    const auto* fixed = dyn_cast<ConstantInt>(size);
    if (fixed != nullptr && fixed->getZExtValue() > kLargestTested) return;

    BasicBlock* head = call.getParent();
    BasicBlock* slow = head->splitBasicBlock(&call);
    BasicBlock* rest = slow->splitBasicBlock(call.getNextNode());
    head->getTerminator()->eraseFromParent();
    builder.SetInsertPoint(head);
    MDNode* rarely = MDBuilder(call.getContext()).createUnlikelyBranchWeights();
    const auto leave_if = [&](Value* condition, BasicBlock* target) {
      BasicBlock* next = BasicBlock::Create(call.getContext(), "", head->getParent(), slow);
      builder.CreateCondBr(condition, target, next, rarely);
      builder.SetInsertPoint(next);
    };
    if (runtime_.options().is_library) {
      Value* use = builder.CreateLoad(builder.getInt8Ty(), runtime_.TableUse());
      leave_if(builder.CreateICmpNE(use, builder.getInt8(BASTION_TEST_FILTER)), slow);
    }
    if (fixed == nullptr)
      leave_if(builder.CreateICmpUGT(size, builder.getInt64(kLargestTested)), slow);
    const uint64_t most = fixed != nullptr ? fixed->getZExtValue() : kLargestTested;
    Type* lines = builder.getIntNTy(most <= 1 ? 8 : most <= SHADOW_LINE_SIZE + 1 ? 16 : 64);
    for (unsigned i = 0; i < (shape == kCopy ? 2 : 1); ++i) {
      Value* line = builder.CreateLShr(
          builder.CreatePtrToInt(call.getArgOperand(i), builder.getInt32Ty()), SHADOW_LINE_SHIFT);
      Value* offset = builder.CreateAdd(builder.CreateZExt(line, builder.getInt64Ty()),
                                        builder.getInt64(int64_t{SHADOW_FILTER_OFFSET}));
      Value* filter = builder.CreateAlignedLoad(
          lines, builder.CreateIntToPtr(offset, builder.getPtrTy(kThroughGs)), Align(1));
      leave_if(builder.CreateIsNotNull(filter), slow);
    }
    builder.CreateBr(rest);
  }

 private:
  bool IsUncapturedLocal(const Value* address) {
    const auto* local = dyn_cast<AllocaInst>(getUnderlyingObject(address));
    if (local == nullptr) return false;
    const auto [entry, added] = uncaptured_.try_emplace(local);
    if (added) entry->second = !PointerMayBeCaptured(local, true, true, UINT16_MAX);
    return entry->second;
  }

  Runtime& runtime_;
  DenseMap<const AllocaInst*, bool> uncaptured_;
};

}  // namespace

void ExemptWrites(Module& module, const Plan& plan) {
  if (!plan.has_escaped_entries) return;
  module.getOrInsertNamedMetadata(kEscaped);
  MDBuilder metadata(module.getContext());
  MDNode* scopes = MDNode::get(
      module.getContext(),
      metadata.createAnonymousAliasScope(metadata.createAnonymousAliasScopeDomain(), kEscaped));
  for (Function& function : module) {
    for (Instruction& write : instructions(function)) {
      if (function.isDeclarationForLinker() ||
          !isa<StoreInst, AtomicRMWInst, AtomicCmpXchgInst, MemIntrinsic>(write) ||
          plan.barriers.contains(&write))
        continue;
      write.setMetadata(LLVMContext::MD_noalias,
                        MDNode::concatenate(write.getMetadata(LLVMContext::MD_noalias), scopes));
    }
  }
}

void InsertBarriers(Module& module, Runtime& runtime) {
  NamedMDNode* wanted = module.getNamedMetadata(kEscaped);
  for (Function& function : module) {
    BarrierWriter writer(runtime);
    if (wanted != nullptr) {
      for (Instruction* write : to_vector(make_pointer_range(instructions(function))))
        writer.AddBarrier(*write);
    }
    for (Instruction* instruction : to_vector(make_pointer_range(instructions(function)))) {
      if (auto* call = dyn_cast<CallInst>(instruction)) writer.AddTest(*call);
    }
  }
  if (wanted != nullptr) wanted->eraseFromParent();
}

}  // namespace bastion
