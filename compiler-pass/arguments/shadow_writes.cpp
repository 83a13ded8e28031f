#include "compiler-pass/arguments/shadow_writes.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "runtime-lib/shadow_layout.h"

namespace bastion {

using namespace llvm;

void ShadowWriter::InstrumentStore(StoreInst& store, uint8_t shadow_class) {
  Builder builder(store.getNextNode());
  builder.SetCurrentDebugLocation(store.getDebugLoc());
  Value* address = store.getPointerOperand();
  Value* value = store.getValueOperand();
  const auto size_of = [&](Value* part) {
    return builder.getInt64(*SizeOfAccess(module_, part->getType()));
  };
  if (!HasTwin(value->getType())) {
    runtime_.Call(builder, "__bastion_record",
                  {address, address, size_of(value), builder.getInt64(shadow_class)});
    return;
  }
  ForEachWord(builder, twins_.At(builder, value),
              [&](unsigned /*index*/, Value* word, uint64_t offset) {
                runtime_.Call(builder, "ctx_write_mem",
                              {builder.CreatePtrAdd(address, builder.getInt64(offset)),
                               size_of(word), word, builder.getInt64(shadow_class)});
              });
  if (!MayRace(store)) return;
  Builder before(&store);
  Value* ticket = runtime_.Call(before, "__bastion_begin_write", {address});
  runtime_.Call(builder, "__bastion_end_write",
                {address, size_of(value), builder.getInt64(shadow_class), ticket});
}

// Null, which the runtime ignores, if the call's result says that the effect did not happen.
Value* ShadowWriter::TargetOf(Builder& builder, CallBase& call, const Effect& effect) {
  Value* target = effect.target == kResult ? &call : call.getArgOperand(effect.target);
  if (effect.indirect) target = builder.CreateLoad(builder.getPtrTy(), target);
  if (effect.least == INT64_MIN) return target;
  Value* result = call.getType()->isPointerTy() ? ToWord(builder, &call)
                                                : builder.CreateSExt(&call, builder.getInt64Ty());
  Value* happened = builder.CreateAnd(builder.CreateICmpSGE(result, builder.getInt64(effect.least)),
                                      builder.CreateICmpSLE(result, builder.getInt64(effect.most)));
  return builder.CreateSelect(happened, target, ConstantPointerNull::get(builder.getPtrTy()));
}

Value* ShadowWriter::SizeOf(Builder& builder, CallBase& call, const Effect& effect, Value* target) {
  if (effect.extent.kind != Extent::kPointedLength)
    return twins_.SizeOf(builder, call, effect.extent, target);
  // With no buffer, the length need not be there either.
  Value* buffer = call.getArgOperand(effect.target);
  Value* length = call.getArgOperand(effect.extent.operand);
  Builder before(&call);
  Value* capacity = runtime_.Call(before, "__bastion_socket_length", {buffer, length});
  Value* used = runtime_.Call(builder, "__bastion_socket_length", {buffer, length});
  return builder.CreateBinaryIntrinsic(Intrinsic::umin, capacity, used);
}

void ShadowWriter::InstrumentEffect(uint32_t index, Instruction* after) {
  const Write& write = points_to_.writes()[index];
  const uint8_t shadow_class = slice_.ClassOfWrite(index);
  auto& call = cast<CallBase>(*write.at);
  const Effect& effect = *write.effect;
  const bool precedes = effect.kind == Effect::kRelease || effect.kind == Effect::kErase;
  Builder builder(precedes ? &call : after);
  builder.SetCurrentDebugLocation(call.getDebugLoc());
  Value* target = TargetOf(builder, call, effect);
  Value* size = SizeOf(builder, call, effect, target);
  Value* source =
      effect.source == kNoParameter ? builder.getInt64(0) : call.getArgOperand(effect.source);
  // Entries of no class are as good as none.
  const auto class_unless = [&](Value* damaged) {
    return builder.CreateSelect(damaged, builder.getInt64(SHADOW_CLASS_NONE),
                                builder.getInt64(shadow_class));
  };
  switch (effect.kind) {
    case Effect::kCopy:
    case Effect::kResize:
      if (slice_.MovesEntries(index)) {
        runtime_.Call(builder, "__bastion_copy", {target, twins_.At(builder, source), size});
      } else {
        runtime_.Call(builder, "__bastion_record",
                      {target, target, size, class_unless(twins_.Differs(builder, source))});
      }
      return;
    case Effect::kFill:
      runtime_.Call(builder, "__bastion_fill",
                    {target, twins_.At(builder, source), size, builder.getInt64(shadow_class)});
      return;
    case Effect::kOutput:
      runtime_.Call(builder, "__bastion_record",
                    {target, target, size, class_unless(twins_.InputsDamaged(call, *write.model))});
      return;
    case Effect::kAddresses:
      runtime_.Call(builder, "__bastion_record_addresses",
                    {target, class_unless(twins_.InputsDamaged(call, *write.model))});
      return;
    case Effect::kRelease:
      runtime_.Call(builder, "__bastion_release", {target});
      return;
    case Effect::kErase:
      runtime_.Call(builder, "__bastion_erase", {target, size});
      return;
    case Effect::kStrings:
      return;
  }
}

void ShadowWriter::ReplaceResize(CallBase& call, const Effect& effect) {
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
      runtime_.Call(builder, "__bastion_realloc", {call.getArgOperand(effect.source), size}));
  if (auto* invoke = dyn_cast<InvokeInst>(&call)) {
    invoke->getUnwindDest()->removePredecessor(invoke->getParent());
    builder.CreateBr(invoke->getNormalDest());
  }
  call.eraseFromParent();
}

void ShadowWriter::InstrumentWrites() {
  std::set<uint32_t> indices(slice_.blind_writes().begin(), slice_.blind_writes().end());
  for (const StepId id : slice_.steps()) {
    const Step& step = slice_.dependences().step(id);
    if (step.kind == Step::kWrite) indices.insert(step.index);
  }
  DenseMap<const Instruction*, Instruction*> ends;
  std::vector<const Write*> resizes;
  for (const uint32_t index : indices) {
    const Write& write = points_to_.writes()[index];
    const uint8_t shadow_class = slice_.ClassOfWrite(index);
    if (write.effect == nullptr) {
      InstrumentStore(cast<StoreInst>(*write.at), shadow_class);
    } else if (write.effect->kind == Effect::kStrings) {
      Argument* vector = write.at->getFunction()->getArg(write.effect->target);
      Builder builder(After(vector));
      runtime_.Call(builder, "__bastion_record_strings", {vector, builder.getInt64(shadow_class)});
    } else if (write.effect->kind == Effect::kResize && slice_.MovesEntries(index)) {
      resizes.push_back(&write);
    } else {
      InstrumentEffect(index, ends.try_emplace(write.at, After(write.at)).first->second);
    }
  }
  for (const Write* write : resizes) ReplaceResize(cast<CallBase>(*write->at), *write->effect);
}

void ShadowWriter::RecordInitialValue(Builder& builder, GlobalVariable& global, Value* address) {
  Value* size = builder.getInt64(*SizeOfAccess(module_, global.getValueType()));
  Value* any = builder.getInt64(SHADOW_CLASS_ANY);
  if (global.getInitializer()->isNullValue()) {
    runtime_.Call(builder, "__bastion_fill", {address, builder.getInt64(0), size, any});
    return;
  }
  // A thread's variable may have been changed before its first use, so its value comes from a
  // constant.
  Value* source = !global.isThreadLocal()
                      ? &global
                      : new GlobalVariable(module_, global.getValueType(), true,
                                           GlobalValue::PrivateLinkage, global.getInitializer());
  runtime_.Call(builder, "__bastion_record", {address, source, size, any});
}

// No code of ours runs when a thread starts, so its variables are recorded as it first names them.
void ShadowWriter::RecordPerThread(GlobalVariable& global) {
  Type* flag = Type::getInt8Ty(module_.getContext());
  auto* recorded = new GlobalVariable(module_, flag, false, GlobalValue::InternalLinkage,
                                      Constant::getNullValue(flag), "bastion.recorded", nullptr,
                                      GlobalValue::GeneralDynamicTLSModel);
  for (User* user : to_vector(global.users())) {
    auto* address = dyn_cast<Instruction>(user);
    if (address == nullptr || !isa<IntrinsicInst>(address)) continue;
    Builder builder(address->getNextNode());
    Value* own = builder.CreateThreadLocalAddress(recorded);
    Value* is_first = builder.CreateIsNull(builder.CreateLoad(flag, own));
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(is_first, builder.GetInsertPoint(), false));
    builder.SetCurrentDebugLocation(address->getDebugLoc());
    RecordInitialValue(builder, global, address);
    builder.CreateStore(builder.getInt8(1), own);
  }
}

void ShadowWriter::AddStartUp(const LinkOptions& options) {
  if (options.shared && runtime_.callers().empty()) return;
  auto* start = Function::createWithDefaultAttr(
      FunctionType::get(Type::getVoidTy(module_.getContext()), false), GlobalValue::InternalLinkage,
      0, "__bastion_start_module", &module_);
  Builder builder(BasicBlock::Create(module_.getContext(), "", start));
  runtime_.Call(builder, "__bastion_start", {});
  for (GlobalVariable* global : slice_.Globals()) {
    if (global->isThreadLocal()) {
      RecordPerThread(*global);
    } else {
      RecordInitialValue(builder, *global, global);
    }
  }
  builder.CreateRetVoid();

  if (options.shared) {
    appendToGlobalCtors(module_, start, 0);
    return;
  }
  // First among the module's globals, and so before any entry of the program's own.
  auto* entry = new GlobalVariable(module_, start->getType(), false, GlobalValue::InternalLinkage,
                                   start, "bastion.preinit",
                                   module_.global_empty() ? nullptr : &*module_.global_begin());
  entry->setSection(".preinit_array");
  appendToUsed(module_, {entry});
  // The loader calls resolvers earlier still.
  for (GlobalIFunc& selector : module_.ifuncs()) {
    Builder early(&*selector.getResolverFunction()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    runtime_.Call(early, "__bastion_start", {});
  }
}

}  // namespace bastion
