// Where entries begin and end.
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>
#include <sys/mman.h>

#include "compiler-pass/instrument/instrument.h"
#include "compiler-pass/instrument/operands.h"
#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

// How much stack a longjmp, an exception or a thread's exit is taken to have left behind.
constexpr uint64_t kAbandonedStack = 256 << 10;
// In the ABI's va_list: where the pointer to the saved registers is, and how many bytes they take.
constexpr uint64_t kSavedRegistersField = 16;
constexpr uint64_t kSavedRegistersSize = 48;

// A write to a variable that shares a line with a tracked one would always pass the filter.
void SetApart(GlobalVariable& global) {
  if (global.hasSection() || global.hasComdat() || !global.isStrongDefinitionForLinker() ||
      global.hasCommonLinkage() || global.isConstant()) {
    return;
  }
  global.setSection(global.getInitializer()->isNullValue() ? ".bss.bastion" : ".data.bastion");
}

class AllocationWriter {
 public:
  AllocationWriter(Module& module, const Plan& plan, Runtime& runtime)
      : module_(module), plan_(plan), runtime_(runtime), layout_(module.getDataLayout()) {}

  void Run() {
    std::vector<const Allocation*> globals;
    for (const Allocation& allocation : plan_.allocations) {
      const auto* global = dyn_cast<GlobalVariable>(allocation.cell->site);
      if (allocation.cell->kind == Cell::kBlock) {
        AddBlock(allocation);
      } else if (allocation.cell->kind == Cell::kVariadics) {
        AddVariadics(allocation);
      } else if (global == nullptr) {
        AddLocal(allocation);
      } else {
        global->isThreadLocal() ? AddPerThread(allocation) : globals.push_back(&allocation);
      }
    }
    for (const auto& [address, size, shadow_class] : plan_.passed_arrays) {
      BuilderAfter builder(address);
      runtime_.Call(builder, "__bastion_track",
                    {address, size, uint64_t{shadow_class} | BASTION_KEEPS});
    }
    AddMain();
    if (plan_.has_stack_entries || plan_.has_escaped_entries) AddAbandonedFrames();
    AddStartUp(globals);
  }

 private:
  void Track(Builder& builder, const Allocation& allocation, Value* start, Value* size,
             uint64_t flags = 0) {
    if (allocation.largest != 0)
      start =
          OnlyIf(builder, builder.CreateICmpULE(size, builder.getInt64(allocation.largest)), start);
    for (const Allocation::Part& part : allocation.parts) {
      const uint64_t shadow_class = part.shadow_class | flags;
      Value* address = start;
      Value* rest = size;
      if (part.offset != 0) {
        address = builder.CreatePtrAdd(start, builder.getInt64(part.offset));
        if (allocation.cell->kind == Cell::kBlock)
          address = OnlyIf(builder, builder.CreateIsNotNull(start), address);
        rest = builder.CreateSub(size, builder.getInt64(part.offset));
      }
      const auto at_most = [&](uint64_t most) {
        return builder.CreateBinaryIntrinsic(Intrinsic::smin, rest, builder.getInt64(most));
      };
      if (part.count == 1U || !part.size) {
        runtime_.Call(builder, "__bastion_track",
                      {address, part.size ? at_most(*part.size) : rest, shadow_class});
      } else if (*part.size != 0) {
        runtime_.Call(builder, "__bastion_track_each",
                      {address, part.count ? at_most(*part.count * part.stride) : rest, part.stride,
                       *part.size, shadow_class});
      }
    }
  }

  void AddBlock(const Allocation& allocation) {
    auto& call = cast<CallBase>(*allocation.cell->site);
    BuilderAfter builder(&call);
    const LibraryCall* library = allocation.cell->library;
    if (library == nullptr)
      return Track(builder, allocation, &call,
                   ToWord(builder, call.getArgOperand(allocation.cell->size_parameter)));
    const Model& model = *library->model;
    const auto output = find_if(
        model.effects, [](const Effect& one) { return one.pointers.kind == Pointers::kNew; });
    Value* block = output != model.effects.end()
                       ? runtime_.Call(builder, "__bastion_pointer_at",
                                       {TargetOf(builder, *library, *output, runtime_)})
                       : IfCalled(builder, *library, &call);
    const Effect::Kind kind = model.effects.empty() ? Effect::kOutput : model.effects.front().kind;
    if (kind == Effect::kMap) {
      Value* rights = builder.CreateAnd(call.getArgOperand(2), PROT_READ | PROT_WRITE);
      block = OnlyIf(
          builder,
          builder.CreateAnd(builder.CreateICmpEQ(rights, ConstantInt::get(rights->getType(),
                                                                          PROT_READ | PROT_WRITE)),
                            builder.CreateICmpSGT(ToWord(builder, block), builder.getInt64(0))),
          block);
    } else if (!model.block && model.result.kind == Pointers::kNew &&
               model.result.parameter != kNoParameter) {
      block =
          OnlyIf(builder, builder.CreateIsNull(call.getArgOperand(model.result.parameter)), block);
    }
    Value* size = model.block ? SizeOf(builder, call, *model.block, nullptr, runtime_)
                              : runtime_.Call(builder, "__bastion_block_size", {block});
    Track(builder, allocation, block, size, kind == Effect::kResize ? BASTION_KEEPS : 0);
  }

  void ForgetBefore(ArrayRef<Instruction*> ends, Value* start, Value* size) {
    for (Instruction* end : ends) {
      Builder builder(end);
      runtime_.Call(builder, "__bastion_forget_local", {start, size});
    }
  }

  // The stack pointer says how much of the arrays whose sizes vary is being given back.
  void ForgetVaryingLocals(Function& function) {
    if (!has_varying_locals_.insert(&function).second) return;
    Builder builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    Value* at_entry = builder.CreateStackSave();
    std::vector<Instruction*> ends = ExitsOf(function);
    for (Instruction& instruction : instructions(function)) {
      const auto* intrinsic = dyn_cast<IntrinsicInst>(&instruction);
      if (intrinsic != nullptr && intrinsic->getIntrinsicID() == Intrinsic::stackrestore)
        ends.push_back(&instruction);
    }
    for (Instruction* end : ends) {
      builder.SetInsertPoint(end);
      Value* now = builder.CreateStackSave();
      Value* top = isa<IntrinsicInst>(end) ? end->getOperand(0) : at_entry;
      ForgetBefore({end}, now, builder.CreatePtrDiff(builder.getInt8Ty(), top, now));
    }
  }

  // The runtime tells a copy of a stack from other copies by the private entries in it.
  void MarkFrame(Function& function) {
    if (!plan_.copies_stacks || !marked_.insert(&function).second) return;
    Builder builder(&*function.getEntryBlock().begin());
    Value* marker = builder.CreateAlloca(builder.getInt8Ty());
    builder.SetInsertPoint(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    runtime_.Call(builder, "__bastion_track",
                  {marker, uint64_t{1}, uint64_t{SHADOW_FIRST_PRIVATE}});
    ForgetBefore(ExitsOf(function), marker, builder.getInt64(1));
  }

  void AddLocal(const Allocation& allocation) {
    Value* local = allocation.cell->site;
    auto* slot = dyn_cast<AllocaInst>(local);
    Function& function =
        slot != nullptr ? *slot->getFunction() : *cast<Argument>(local)->getParent();
    MarkFrame(function);
    BuilderAfter builder(local);
    if (slot != nullptr && !slot->isStaticAlloca()) {
      Track(
          builder, allocation, local,
          builder.CreateMul(ToWord(builder, slot->getArraySize()),
                            builder.getInt64(layout_.getTypeAllocSize(slot->getAllocatedType()))));
      return ForgetVaryingLocals(function);
    }
    Value* size =
        builder.getInt64(slot != nullptr ? *slot->getAllocationSize(layout_)
                                         : layout_.getTypeAllocSize(allocation.cell->type));
    std::vector<Instruction*> starts;
    std::vector<Instruction*> ends;
    for (User* user : local->users()) {
      auto* marker = dyn_cast<LifetimeIntrinsic>(user);
      if (marker == nullptr) continue;
      marker->getIntrinsicID() == Intrinsic::lifetime_start
          ? starts.push_back(marker->getNextNode())
          : ends.push_back(marker);
    }
    if (starts.empty()) {
      Instruction* entry = &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
      starts = {slot != nullptr && entry->comesBefore(slot) ? After(slot) : entry};
      ends = ExitsOf(function);
    }
    for (Instruction* start : starts) {
      builder.SetInsertPoint(start);
      Track(builder, allocation, local, size);
    }
    ForgetBefore(ends, local, size);
  }

  void AddVariadics(const Allocation& allocation) {
    BasicBlock& entry = *cast<BasicBlock>(allocation.cell->site);
    MarkFrame(*entry.getParent());
    Builder builder(&*entry.begin());
    Value* list = builder.CreateAlloca(ArrayType::get(builder.getPtrTy(), 3));
    builder.SetInsertPoint(&*entry.getFirstNonPHIOrDbgOrAlloca());
    builder.CreateIntrinsic(Intrinsic::vastart, {builder.getPtrTy()}, {list});
    Value* saved = builder.CreateLoad(
        builder.getPtrTy(), builder.CreatePtrAdd(list, builder.getInt64(kSavedRegistersField)));
    builder.CreateIntrinsic(Intrinsic::vaend, {builder.getPtrTy()}, {list});
    Track(builder, allocation, saved, builder.getInt64(kSavedRegistersSize));
    ForgetBefore(ExitsOf(*entry.getParent()), saved, builder.getInt64(kSavedRegistersSize));
  }

  // No code of ours runs when a thread starts, so its variables begin as it first names them.
  void AddPerThread(const Allocation& allocation) {
    Type* flag = Type::getInt8Ty(module_.getContext());
    auto* has_begun = new GlobalVariable(module_, flag, false, GlobalValue::InternalLinkage,
                                         Constant::getNullValue(flag), "bastion.has_begun", nullptr,
                                         GlobalValue::GeneralDynamicTLSModel);
    for (User* user : to_vector(allocation.cell->site->users())) {
      auto* address = dyn_cast<IntrinsicInst>(user);
      if (address == nullptr) continue;
      BuilderAfter builder(address);
      Value* own = builder.CreateThreadLocalAddress(has_begun);
      Value* is_first = builder.CreateIsNull(builder.CreateLoad(flag, own));
      builder.SetInsertPoint(SplitBlockAndInsertIfThen(is_first, builder.GetInsertPoint(), false));
      Track(builder, allocation, address,
            builder.getInt64(layout_.getTypeAllocSize(allocation.cell->type)));
      builder.CreateStore(builder.getInt8(1), own);
    }
  }

  void AddMain() {
    Function* main = module_.getFunction("main");
    if (main == nullptr || main->isDeclaration()) return;
    Builder builder(&*main->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    const uint64_t vector = plan_.records.lookup(kArgumentVector);
    const uint64_t strings = plan_.records.lookup(kArgumentStrings);
    if (vector != 0 || strings != 0)
      runtime_.Call(builder, "__bastion_track_strings", {main->getArg(1), vector, strings});
    if (const uint64_t variables = plan_.records.lookup(kEnvironment))
      runtime_.Call(builder, "__bastion_track_environment", {variables});
  }

  void AddAbandonedFrames() {
    std::vector<CallBase*> calls;
    for (Function& function : module_) {
      const bool leaves_frames = function.hasFnAttribute(Attribute::ReturnsTwice) ||
                                 function.getName() == "__cxa_begin_catch" ||
                                 function.getName() == "pthread_exit";
      for (User* user : function.users()) {
        auto* call = dyn_cast<CallBase>(user);
        if (leaves_frames && call != nullptr && call->getCalledOperand() == &function)
          calls.push_back(call);
      }
    }
    for (CallBase* call : calls) {
      Builder builder(call->doesNotReturn() ? call : After(call));
      if (call->getType()->isIntegerTy())
        builder.SetInsertPoint(SplitBlockAndInsertIfThen(builder.CreateIsNotNull(call),
                                                         builder.GetInsertPoint(), false));
      runtime_.Call(builder, "__bastion_give_up_stack",
                    {call->doesNotReturn() ? 0 : -kAbandonedStack, kAbandonedStack});
    }
  }

  void AddStartUp(ArrayRef<const Allocation*> globals) {
    const bool is_library = runtime_.options().is_library;
    if (is_library && runtime_.callers().empty() && !plan_.keeps_entries) return;
    LLVMContext& context = module_.getContext();
    auto* start = Function::createWithDefaultAttr(
        FunctionType::get(Type::getVoidTy(context), false), GlobalValue::InternalLinkage, 0,
        "__bastion_start_module", &module_);
    start->addFnAttr(Attribute::NoInline);
    Builder builder(BasicBlock::Create(context, "", start));
    Value* is_first = builder.CreateIsNotNull(
        runtime_.Call(builder, "__bastion_start", {uint64_t{plan_.keeps_entries}}));
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(is_first, builder.CreateRetVoid(), false));
    for (const Allocation* allocation : globals) {
      SetApart(*cast<GlobalVariable>(allocation->cell->site));
      Track(builder, *allocation, allocation->cell->site,
            builder.getInt64(layout_.getTypeAllocSize(allocation->cell->type)));
    }
    for (GlobalVariable* global : plan_.shown_to_host)
      runtime_.Call(
          builder, "__bastion_wrote",
          {global, uint64_t{layout_.getTypeAllocSize(global->getValueType())}, uint64_t{0}});
    if (is_library) return appendToGlobalCtors(module_, start, 0);

    // First among the module's globals, and so before any entry of the program's own.
    auto* entry = new GlobalVariable(module_, start->getType(), false, GlobalValue::InternalLinkage,
                                     start, "bastion.preinit",
                                     module_.global_empty() ? nullptr : &*module_.global_begin());
    entry->setSection(".preinit_array");
    appendToUsed(module_, {entry});
    // The loader calls resolvers earlier still.
    for (GlobalIFunc& selector : module_.ifuncs()) {
      builder.SetInsertPoint(
          &*selector.getResolverFunction()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
      builder.CreateCall(start);
    }
  }

  Module& module_;
  const Plan& plan_;
  Runtime& runtime_;
  const DataLayout& layout_;
  DenseSet<const Function*> has_varying_locals_;
  DenseSet<const Function*> marked_;
};

}  // namespace

std::vector<Instruction*> ExitsOf(Function& function) {
  std::vector<Instruction*> exits;
  for (BasicBlock& block : function) {
    Instruction* exit = block.getTerminator();
    if (!isa<ReturnInst, ResumeInst>(exit)) continue;
    auto* last = dyn_cast_or_null<CallInst>(exit->getPrevNode());
    exits.push_back(last != nullptr && last->isTailCall() ? last : exit);
  }
  return exits;
}

void InstrumentAllocations(Module& module, const Plan& plan, Runtime& runtime) {
  AllocationWriter(module, plan, runtime).Run();
}

}  // namespace bastion
