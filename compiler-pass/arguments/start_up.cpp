#include "compiler-pass/arguments/start_up.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compiler-pass/arguments/values.h"

namespace bastion {
namespace {

using namespace llvm;

void RecordInitialValue(Builder& builder, const InitialValue& value, Value* address,
                        Runtime& runtime) {
  GlobalVariable& global = *value.global;
  Module& module = *global.getParent();
  Value* size = builder.getInt64(*SizeOfAccess(module, global.getValueType()));
  Value* shadow_class = builder.getInt64(value.shadow_class);
  if (global.getInitializer()->isNullValue()) {
    runtime.Call(builder, "__bastion_fill", {address, builder.getInt64(0), size, shadow_class});
    return;
  }
  // A thread's variable may have been changed before its first use, so its value comes from a
  // constant.
  Value* source = !global.isThreadLocal()
                      ? &global
                      : new GlobalVariable(module, global.getValueType(), true,
                                           GlobalValue::PrivateLinkage, global.getInitializer());
  runtime.Call(builder, "__bastion_record", {address, source, size, shadow_class});
}

// No code of ours runs when a thread starts, so its variables are recorded as it first names them.
void RecordPerThread(const InitialValue& value, Runtime& runtime) {
  GlobalVariable& global = *value.global;
  Module& module = *global.getParent();
  Type* flag = Type::getInt8Ty(module.getContext());
  auto* recorded = new GlobalVariable(module, flag, false, GlobalValue::InternalLinkage,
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
    RecordInitialValue(builder, value, address, runtime);
    builder.CreateStore(builder.getInt8(1), own);
  }
}

}  // namespace

Instruction* AddStartUp(Module& module, bool is_library, ArrayRef<InitialValue> values,
                        Runtime& runtime) {
  if (is_library && runtime.callers().empty()) return nullptr;
  auto* start = Function::createWithDefaultAttr(
      FunctionType::get(Type::getVoidTy(module.getContext()), false), GlobalValue::InternalLinkage,
      0, "__bastion_start_module", &module);
  Builder builder(BasicBlock::Create(module.getContext(), "", start));
  runtime.Call(builder, "__bastion_start", {});
  for (const InitialValue& value : values) {
    if (value.global->isThreadLocal()) {
      RecordPerThread(value, runtime);
    } else {
      RecordInitialValue(builder, value, value.global, runtime);
    }
  }
  Instruction* end = builder.CreateRetVoid();

  if (is_library) {
    appendToGlobalCtors(module, start, 0);
    return end;
  }
  // First among the module's globals, and so before any entry of the program's own.
  auto* entry = new GlobalVariable(module, start->getType(), false, GlobalValue::InternalLinkage,
                                   start, "bastion.preinit",
                                   module.global_empty() ? nullptr : &*module.global_begin());
  entry->setSection(".preinit_array");
  appendToUsed(module, {entry});
  // The loader calls resolvers earlier still.
  for (GlobalIFunc& selector : module.ifuncs()) {
    Builder early(&*selector.getResolverFunction()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    runtime.Call(early, "__bastion_start", {});
  }
  return end;
}

}  // namespace bastion
