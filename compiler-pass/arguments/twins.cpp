#include "compiler-pass/arguments/twins.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr uint64_t kSpoiler = 0xa5a5a5a5a5a5a5a5;

// Rebuilds a value from a new i64 for each of its words.
Value* MapWords(Builder& builder, Value* value,
                function_ref<Value*(unsigned, Value*, uint64_t)> map) {
  Value* result = value;
  ForEachWord(builder, value, [&](unsigned index, Value* word, uint64_t offset) {
    Value* mapped = FromWord(builder, map(index, word, offset), word->getType());
    result = word == value ? mapped : builder.CreateInsertValue(result, mapped, index);
  });
  return result;
}

// The value itself, or something else if `damaged`.
Value* Spoil(Builder& builder, Value* value, Value* damaged) {
  if (damaged == builder.getFalse()) return value;
  Value* change = builder.CreateSelect(damaged, builder.getInt64(kSpoiler), builder.getInt64(0));
  return MapWords(builder, value, [&](unsigned /*index*/, Value* word, uint64_t /*offset*/) {
    return builder.CreateXor(ToWord(builder, word), change);
  });
}

}  // namespace

void ForEachWord(Builder& builder, Value* value,
                 function_ref<void(unsigned, Value*, uint64_t)> visit) {
  auto* pair = dyn_cast<StructType>(value->getType());
  if (pair == nullptr) {
    visit(0, value, 0);
    return;
  }
  const StructLayout* layout = builder.GetInsertBlock()->getDataLayout().getStructLayout(pair);
  for (unsigned i = 0; i < pair->getNumElements(); ++i) {
    visit(i, builder.CreateExtractValue(value, i), layout->getElementOffset(i));
  }
}

bool MayRace(const Instruction& access) {
  const auto* local =
      dyn_cast<AllocaInst>(getUnderlyingObject(getLoadStorePointerOperand(&access)));
  return access.isVolatile() && (local == nullptr || !all_of(local->users(), [&](const User* user) {
                                   const auto* store = dyn_cast<StoreInst>(user);
                                   return store != nullptr
                                              ? store->getValueOperand() != local
                                              : isa<LoadInst, IntrinsicInst, FreezeInst>(user);
                                 }));
}

bool Twins::MayCallBetween(Value* definition, const Instruction& use) const {
  const auto calls = [&](const Instruction& instruction) {
    return isa<CallBase>(instruction) && !isa<IntrinsicInst>(instruction) &&
           &instruction != definition && !runtime_.IsCall(instruction);
  };
  const Instruction* first = After(definition);
  SmallSetVector<const BasicBlock*, 8> blocks;
  // Backwards from the use, as far as the definition.
  for (const Instruction* at = use.getPrevNode(); at != nullptr; at = at->getPrevNode()) {
    if (at == definition) return false;
    if (calls(*at)) return true;
  }
  if (use.getParent() != first->getParent())
    blocks.insert(pred_begin(use.getParent()), pred_end(use.getParent()));
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (const Instruction& instruction : reverse(*blocks[i])) {
      if (&instruction == definition) break;
      if (calls(instruction)) return true;
    }
    if (blocks[i] != first->getParent()) blocks.insert(pred_begin(blocks[i]), pred_end(blocks[i]));
  }
  return false;
}

// Across a call, a twin in a register would be saved on the stack beside its value, where one write
// changes both. It waits in the table instead.
Value* Twins::At(Builder& builder, Value* value) {
  const auto found = twins_.find(value);
  if (found == twins_.end()) return value;
  Twin& twin = found->second;
  Function* function = builder.GetInsertBlock()->getParent();
  const bool is_kept = slice_.IsSource(value) && IsWord(value->getType()) &&
                       !isa<AllocaInst>(value) &&
                       MayCallBetween(value, *builder.GetInsertPoint()) &&
                       !function->callsFunctionThatReturnsTwice();
  if (!is_kept) return twin.value;
  Value* size = builder.getInt64(sizeof(uint64_t));
  Value* shadow_class = builder.getInt64(SHADOW_CLASS_BINDING);
  if (twin.kept == nullptr) {
    twin.kept = Builder(&*function->getEntryBlock().begin()).CreateAlloca(builder.getInt64Ty());
    Builder keeper(twin.ready);
    runtime_.Call(keeper, "ctx_write_mem", {twin.kept, size, twin.value, shadow_class});
  }
  return FromWord(builder,
                  runtime_.Call(builder, "ctx_read_mem", {twin.kept, size, value, shadow_class}),
                  value->getType());
}

Value* Twins::Differs(Builder& builder, Value* value) {
  Value* twin = IsWord(value->getType()) ? At(builder, value) : value;
  if (twin == value) return builder.getFalse();
  return builder.CreateICmpNE(ToWord(builder, twin), ToWord(builder, value));
}

Value* Twins::SizeOf(Builder& builder, CallBase& call, const Extent& extent, Value* text) {
  const auto number = [&](int position) {
    return builder.CreateSExtOrTrunc(position == kResult ? &call : call.getArgOperand(position),
                                     builder.getInt64Ty());
  };
  Value* bytes = builder.getInt64(extent.bytes);
  const bool has_factor = extent.factor != kNoParameter;
  if (extent.kind == Extent::kOperand) {
    Value* size = builder.CreateMul(number(extent.operand), bytes);
    return has_factor ? builder.CreateMul(size, number(extent.factor)) : size;
  }
  if (extent.kind == Extent::kFixed) return bytes;
  Value* limit = extent.bytes != 0 ? bytes : builder.getInt64(UINT64_MAX);
  if (has_factor) limit = number(extent.factor);
  if (extent.kind == Extent::kString)
    return runtime_.Call(builder, "__bastion_string_size", {text, limit});
  return builder.CreateBinaryIntrinsic(
      Intrinsic::umin, builder.CreateAdd(number(extent.operand), builder.getInt64(1)), limit);
}

Value* Twins::InputsDamaged(CallBase& call, const Model& model) {
  if (Value* known = damaged_.lookup(&call)) return known;
  Builder builder(&call);
  Value* damaged = builder.getFalse();
  for (const ModelInput& input : model.inputs) {
    Value* argument = call.getArgOperand(input.parameter);
    damaged = builder.CreateOr(Differs(builder, argument), damaged);
    if (!input.extent) continue;
    const uint8_t shadow_class = slice_.ReadOf(Pointee{argument}).shadow_class;
    if (shadow_class == SHADOW_CLASS_NONE) continue;
    Value* size = SizeOf(builder, call, *input.extent, argument);
    Value* differs = shadow_is_watched(shadow_class)
                         ? runtime_.Call(builder, "__bastion_watched_damaged", {argument, size})
                         : runtime_.Call(builder, "__bastion_damaged",
                                         {argument, size, builder.getInt64(shadow_class)});
    damaged = builder.CreateOr(builder.CreateIsNotNull(differs), damaged);
  }
  return damaged_[&call] = damaged;
}

Value* Twins::Take(Builder& builder, Value* value, unsigned first_slot) {
  return MapWords(builder, value, [&](unsigned index, Value* word, uint64_t /*offset*/) {
    Value* difference =
        runtime_.Call(builder, "__bastion_take", {builder.getInt64(first_slot + index)});
    return builder.CreateXor(ToWord(builder, word), difference);
  });
}

void Twins::Post(Builder& builder, Value* value, unsigned first_slot) {
  if (!HasTwin(value->getType())) return;
  Value* twin = At(builder, value);
  ForEachWord(builder, value, [&](unsigned index, Value* word, uint64_t /*offset*/) {
    Value* difference = builder.getInt64(0);
    if (twin != value) {
      Value* other = word == value ? twin : builder.CreateExtractValue(twin, index);
      difference = builder.CreateXor(ToWord(builder, word), ToWord(builder, other));
    }
    runtime_.Call(builder, "__bastion_post", {builder.getInt64(first_slot + index), difference});
  });
}

Value* Twins::Repeat(Builder& builder, Instruction& instruction) {
  SmallVector<Value*> operands;
  for (Value* operand : instruction.operands()) operands.push_back(At(builder, operand));
  if (equal(operands, instruction.operand_values())) return &instruction;
  // A twin must not trap where its value does not.
  const auto* divisor = instruction.isIntDivRem() ? dyn_cast<ConstantInt>(operands[1]) : nullptr;
  if (instruction.isIntDivRem() && (divisor == nullptr || divisor->isMinusOne())) {
    if (!IsWord(instruction.getType())) return &instruction;
    return Spoil(builder, &instruction,
                 builder.CreateOr(Differs(builder, instruction.getOperand(0)),
                                  Differs(builder, instruction.getOperand(1))));
  }
  Instruction* twin = instruction.clone();
  for (const auto [position, operand] : enumerate(operands)) twin->setOperand(position, operand);
  twin->dropPoisonGeneratingAnnotations();
  twin->dropUBImplyingAttrsAndMetadata();
  return builder.Insert(twin);
}

// The shadow is read where the address's own twin points, so a pointer that was swapped for another
// valid one, or an index that was changed, gives the value that the program meant.
Value* Twins::Load(Builder& builder, LoadInst& load) {
  const ShadowRead read = slice_.ReadOf(load);
  Value* pointer = load.getPointerOperand();
  if (read.is_constant) return Spoil(builder, &load, Differs(builder, pointer));
  if (read.shadow_class == SHADOW_CLASS_NONE) return &load;
  const bool is_watched = shadow_is_watched(read.shadow_class);
  Value* address = is_watched ? pointer : At(builder, pointer);
  Value* twin = MapWords(builder, &load, [&](unsigned /*index*/, Value* word, uint64_t offset) {
    Value* at = builder.CreatePtrAdd(address, builder.getInt64(offset));
    Value* size = builder.getInt64(*SizeOfAccess(*load.getModule(), word->getType()));
    return is_watched ? runtime_.Call(builder, "__bastion_read_watched", {at, size, word})
                      : runtime_.Call(builder, "ctx_read_mem",
                                      {at, size, word, builder.getInt64(read.shadow_class)});
  });
  if (is_watched) twin = Spoil(builder, twin, Differs(builder, pointer));
  if (!MayRace(load)) return twin;
  Builder before(&load);
  Value* ticket = runtime_.Call(before, "__bastion_begin_read", {load.getPointerOperand()});
  Value* overlapped =
      runtime_.Call(builder, "__bastion_read_overlapped", {load.getPointerOperand(), ticket});
  return builder.CreateSelect(builder.CreateIsNull(overlapped), twin, &load);
}

// The result of a call that must stay a tail call passes through with its difference still posted.
bool Twins::ReturnsAtOnce(const Value* value) const {
  const auto* call = dyn_cast<CallInst>(value);
  return call != nullptr && looping_.contains(call) && isa<ReturnInst>(call->getNextNode());
}

Value* Twins::Result(Builder& builder, CallBase& call) {
  const Callees& callees = calls_.CalleesOf(call);
  if (ReturnsAtOnce(&call)) return &call;
  if (!callees.own.empty()) return Take(builder, &call, 0);
  if (callees.model == nullptr || call.getType()->isPointerTy()) return &call;
  return Spoil(builder, &call, InputsDamaged(call, *callees.model));
}

Value* Twins::Compute(Instruction& instruction) {
  Builder builder(After(&instruction));
  builder.SetCurrentDebugLocation(instruction.getDebugLoc());
  if (IsPure(instruction)) return Repeat(builder, instruction);
  if (!HasTwin(instruction.getType())) return &instruction;
  if (auto* load = dyn_cast<LoadInst>(&instruction)) return Load(builder, *load);
  if (auto* call = dyn_cast<CallBase>(&instruction)) return Result(builder, *call);
  return &instruction;
}

void Twins::PassArguments(CallBase& call) {
  const FunctionSet& callees = calls_.CalleesOf(call).own;
  Builder builder(&call);
  for (unsigned i = 0; i < std::min<unsigned>(call.arg_size(), BASTION_PARAMETER_SLOTS); ++i) {
    const bool is_wanted = any_of(callees, [&](const Function* callee) {
      return i < callee->arg_size() && slice_.Has(callee->getArg(i));
    });
    if (is_wanted && IsWord(call.getArgOperand(i)->getType()) && !call.isByValArgument(i)) {
      Post(builder, call.getArgOperand(i), BASTION_RESULT_SLOTS + i);
    }
  }
}

void Twins::PassResult(ReturnInst& exit) {
  Value* result = exit.getReturnValue();
  if (result == nullptr || ReturnsAtOnce(result) || !slice_.HasResult(*exit.getFunction())) return;
  Builder builder(&exit);
  Post(builder, result, 0);
}

void Twins::Build(Function& function) {
  std::vector<Instruction*> original;
  for (BasicBlock* block : ReversePostOrderTraversal<Function*>(&function)) {
    append_range(original, make_pointer_range(*block));
  }
  Instruction* entry = &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  for (Argument& parameter : function.args()) {
    if (!slice_.Has(&parameter) || !IsWord(parameter.getType()) ||
        parameter.hasPassPointeeByValueCopyAttr() ||
        parameter.getArgNo() >= BASTION_PARAMETER_SLOTS) {
      continue;
    }
    Builder builder(entry);
    Value* twin = Take(builder, &parameter, BASTION_RESULT_SLOTS + parameter.getArgNo());
    twins_[&parameter] = {twin, cast<Instruction>(builder.CreateFreeze(twin))};
  }

  std::vector<std::pair<PHINode*, PHINode*>> merges;
  for (Instruction* instruction : original) {
    if (auto* call = dyn_cast<CallBase>(instruction)) PassArguments(*call);
    if (auto* exit = dyn_cast<ReturnInst>(instruction)) PassResult(*exit);
    if (!slice_.Has(instruction) || ReturnsAtOnce(instruction) || isa<AllocaInst>(instruction))
      continue;
    // An instruction of no effect marks the end of the twin's code.
    Builder builder(After(instruction));
    auto* ready = cast<Instruction>(builder.CreateFreeze(instruction));
    if (auto* merge = dyn_cast<PHINode>(instruction)) {
      merges.emplace_back(merge,
                          PHINode::Create(merge->getType(), merge->getNumOperands(), "", merge));
      twins_[merge] = {merges.back().second, ready};
    } else {
      Value* twin = Compute(*instruction);
      twins_[instruction] = {twin, ready};
    }
  }
  for (const auto& [merge, twin] : merges) {
    for (const auto [value, block] : zip(merge->incoming_values(), merge->blocks())) {
      Builder builder(block->getTerminator());
      const int earlier = twin->getBasicBlockIndex(block);
      twin->addIncoming(earlier >= 0 ? twin->getIncomingValue(earlier) : At(builder, value), block);
    }
  }
}

}  // namespace bastion
