// Where the tracking and watching of a large program's memory begin.
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/arguments/start_up.h"
#include "compiler-pass/fields/field_writes.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr uint64_t kLongestGivenText = 4096;

void WatchBlock(const Kept& kept, CallBase& call, Runtime& runtime) {
  Builder builder(After(&call));
  builder.SetCurrentDebugLocation(call.getDebugLoc());
  const auto operands = kept.buffers.SizeOperands(call).value_or(SmallVector<unsigned, 2>());
  Value* size = operands.empty() ? runtime.Call(builder, "__bastion_string_size",
                                                {&call, builder.getInt64(UINT64_MAX)})
                                 : static_cast<Value*>(builder.getInt64(1));
  for (const unsigned operand : operands)
    size = builder.CreateMul(size, ToWord(builder, call.getArgOperand(operand)));
  // A block that grows keeps the entries that it had.
  const Model* model = kept.calls.CalleesOf(call).model;
  const bool is_filled = model != nullptr && !model->effects.empty();
  runtime.Call(builder, is_filled ? "__bastion_keep_watching" : "__bastion_watch", {&call, size});
}

void WatchLocal(AllocaInst& local, Runtime& runtime) {
  SmallVector<Instruction*> starts;
  for (User* user : local.users()) {
    auto* marker = dyn_cast<LifetimeIntrinsic>(user);
    if (marker != nullptr && marker->getIntrinsicID() == Intrinsic::lifetime_start)
      starts.push_back(marker->getNextNode());
  }
  if (starts.empty())
    starts.push_back(local.isStaticAlloca() ? &*local.getParent()->getFirstNonPHIOrDbgOrAlloca()
                                            : local.getNextNode());
  for (Instruction* start : starts) {
    Builder builder(start->comesBefore(&local) && start->getParent() == local.getParent()
                        ? local.getNextNode()
                        : start);
    Value* size = builder.CreateMul(
        ToWord(builder, local.getArraySize()),
        builder.getInt64(*SizeOfAccess(*local.getModule(), local.getAllocatedType())));
    runtime.Call(builder, "__bastion_watch", {&local, size});
  }
}

// Whether an address may be written through, other than by a store that makes its own entry.
bool MayBeFilled(const Instruction& address, bool is_scalar) {
  return any_of(address.uses(), [&](const Use& use) {
    const User* user = use.getUser();
    if (isa<StoreInst>(user)) return !is_scalar || use.getOperandNo() == 0;
    if (const auto* inner = dyn_cast<GetElementPtrInst>(user)) return MayBeFilled(*inner, false);
    const auto* call = dyn_cast<CallBase>(user);
    if (call == nullptr) return !isa<LoadInst, ICmpInst, FreezeInst>(user);  // The last is ours.
    const char kind = Prototype(DirectCallee(*call)).Parameter(use.getOperandNo());
    return kind != annotation::kReadOnlyText && kind != annotation::kReadOnlyPointer &&
           !(isa<MemTransferInst>(call) && use.getOperandNo() == 1);
  });
}

// A field is watched from when its address is first taken.
void WatchFields(const Kept& kept, ArrayRef<GetElementPtrInst*> addresses, Runtime& runtime) {
  for (GetElementPtrInst* gep : addresses) {
    Builder builder(gep->getNextNode());
    builder.SetCurrentDebugLocation(gep->getDebugLoc());
    runtime.Call(builder, "__bastion_keep_watching",
                 {gep, builder.getInt64(kept.spots.structs().SizeOf(gep->getResultElementType()))});
  }
}

void WatchGiven(const Kept& kept, Function& function, Runtime& runtime) {
  const Prototype prototype(&function);
  const Origins& watched = kept.buffers.watched();
  const bool is_main = function.getName() == "main" && kept.calls.world() != World::kLibrary;
  Builder builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  if (is_main && watched.environment) {
    Value* variable = kept.module.getOrInsertGlobal("__environ", builder.getPtrTy());
    runtime.Call(builder, "__bastion_watch_strings",
                 {builder.CreateLoad(builder.getPtrTy(), variable)});
  }
  for (Argument& parameter : function.args()) {
    const char kind = prototype.Parameter(parameter.getArgNo());
    if (!parameter.getType()->isPointerTy()) continue;
    if (parameter.hasByValAttr()) {  // The code generator copies it.
      runtime.Call(builder, "__bastion_adopt",
                   {&parameter,
                    builder.getInt64(*SizeOfAccess(kept.module, parameter.getParamByValType()))});
    } else if (is_main && parameter.getArgNo() == 1 && watched.arguments) {
      runtime.Call(builder, "__bastion_record_strings",
                   {&parameter, builder.getInt64(SHADOW_CLASS_WATCHED)});
    } else if (kept.watches_bytes && function.hasAddressTaken() &&
               kept.calls.IsCalledFromOutside(function) &&
               (kind == annotation::kText || kind == annotation::kReadOnlyText)) {
      // It may be in the library's frame, where a variable of the program's once was.
      runtime.Call(builder, "__bastion_refresh_given",
                   {&parameter, builder.getInt64(kLongestGivenText)});
    }
  }
}

std::vector<InitialValue> InitialValues(const Kept& kept, const Runtime& runtime) {
  std::vector<InitialValue> values;
  for (GlobalVariable& global : kept.module.globals()) {
    if (global.isDeclarationForLinker() || global.getName().starts_with("llvm.") ||
        runtime.Defines(global) || global.getName().starts_with("_ZT"))
      continue;
    Type* type = global.getValueType();
    const bool is_text = type->isArrayTy() && type->getArrayElementType()->isIntegerTy(8) &&
                         !global.getInitializer()->isNullValue();
    const auto is_unnamed = [&](Type* part) {
      while (part->isArrayTy()) part = part->getArrayElementType();
      return part->isStructTy() && cast<StructType>(part)->isLiteral();
    };
    const uint8_t shadow_class = kept.ClassOf({.variable = &global});
    const bool may_be_pool = type->isArrayTy() && global.getInitializer()->isNullValue() &&
                             kept.cells[{.variable = &global}].is_loose;
    const bool holds_fields =
        kept.has_fields && !is_text && (kept.Matters(type) || is_unnamed(type) || may_be_pool);
    const bool is_watched =
        !global.isConstant() && kept.HasWatched(kept.spots.Name(&global), std::nullopt);
    if (is_watched) {
      values.push_back({&global, SHADOW_CLASS_WATCHED_FIELD});
    } else if (shadow_class != SHADOW_CLASS_NONE || holds_fields) {
      values.push_back(
          {&global, shadow_class != SHADOW_CLASS_NONE ? shadow_class : uint8_t{SHADOW_CLASS_ANY}});
    }
  }
  return values;
}

}  // namespace

void InstrumentOrigins(const Kept& kept, Runtime& runtime) {
  std::vector<GetElementPtrInst*> fields;
  std::vector<AllocaInst*> locals;
  std::vector<Function*> functions;
  for (Function& function : kept.module) {
    if (function.isDeclarationForLinker() || runtime.Defines(function) ||
        function.hasFnAttribute(Attribute::Naked))
      continue;
    functions.push_back(&function);
    for (Instruction& instruction : instructions(function)) {
      if (!isa<AllocaInst, GetElementPtrInst>(instruction) || !instruction.getType()->isPointerTy())
        continue;
      const Spot spot = kept.spots.Name(&instruction);
      if (spot.kind != Spot::kHolder || !shadow_is_watched(kept.ClassOf(spot.holder))) continue;
      auto* gep = dyn_cast<GetElementPtrInst>(&instruction);
      if (gep == nullptr) {
        locals.push_back(cast<AllocaInst>(&instruction));
      } else if (spot.holder.owner != nullptr &&
                 kept.spots.Own(gep->getSourceElementType()) != nullptr &&
                 gep->getResultElementType() == spot.holder.type() &&
                 MayBeFilled(*gep, !spot.holder.type()->isAggregateType())) {
        fields.push_back(gep);
      }
    }
  }
  WatchFields(kept, fields, runtime);
  for (AllocaInst* local : locals) WatchLocal(*local, runtime);
  for (CallBase* block : kept.buffers.watched().blocks) WatchBlock(kept, *block, runtime);
  if (kept.keeps_anything()) {
    for (Function* function : functions) WatchGiven(kept, *function, runtime);
  }
  Instruction* started = AddStartUp(kept.module, kept.calls.world() == World::kLibrary,
                                    InitialValues(kept, runtime), runtime);
  if (!kept.calls.may_open()) return;
  Builder builder(started);
  runtime.Call(builder, "__bastion_take_guests", {});
}

}  // namespace bastion
