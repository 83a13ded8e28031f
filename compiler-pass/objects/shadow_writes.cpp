// Slice: the instrumentation of its writes.
#include "compiler-pass/arguments/effects.h"
#include "compiler-pass/arguments/start_up.h"
#include "compiler-pass/objects/slice.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {

using namespace llvm;

void Slice::InstrumentEffect(uint32_t index, Instruction* after, Twins& twins, Runtime& runtime) {
  const Write& write = points_to_.writes()[index];
  const uint8_t shadow_class = ClassOfWrite(index);
  auto& call = cast<CallBase>(*write.at);
  const Effect& effect = *write.effect;
  const bool precedes = effect.kind == Effect::kRelease || effect.kind == Effect::kErase;
  Builder builder(precedes ? &call : after);
  builder.SetCurrentDebugLocation(call.getDebugLoc());
  Value* target = TargetOf(builder, call, effect);
  Value* size = SizeOf(builder, call, effect, target, twins, runtime);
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
      if (MovesEntries(index)) {
        runtime.Call(builder, "__bastion_copy", {target, twins.At(builder, source), size});
      } else {
        runtime.Call(builder, "__bastion_record",
                     {target, target, size, class_unless(twins.Differs(builder, source))});
      }
      return;
    case Effect::kFill:
      runtime.Call(builder, "__bastion_fill",
                   {target, twins.At(builder, source), size, builder.getInt64(shadow_class)});
      return;
    case Effect::kOutput:
      runtime.Call(builder, "__bastion_record",
                   {target, target, size, class_unless(twins.InputsDamaged(call, *write.model))});
      return;
    case Effect::kAddresses:
      runtime.Call(builder, "__bastion_record_addresses",
                   {target, class_unless(twins.InputsDamaged(call, *write.model))});
      return;
    case Effect::kUser:
      runtime.Call(builder, "__bastion_record_user", {target, builder.getInt64(shadow_class)});
      return;
    case Effect::kRelease:
      runtime.Call(builder, "__bastion_release", {target});
      return;
    case Effect::kErase:
      runtime.Call(builder, "__bastion_erase", {target, size});
      return;
    case Effect::kStrings:
      return;
  }
}

void Slice::InstrumentWrites(Twins& twins, Runtime& runtime) {
  std::set<uint32_t> indices;
  for (const StepId id : order_) {
    const Step& step = dependences_.step(id);
    if (step.kind == Step::kWrite) indices.insert(step.index);
  }
  DenseMap<const Instruction*, Instruction*> ends;
  std::vector<const Write*> resizes;
  for (const uint32_t index : indices) {
    const Write& write = points_to_.writes()[index];
    const uint8_t shadow_class = ClassOfWrite(index);
    if (write.effect == nullptr) {
      InstrumentStore(cast<StoreInst>(*write.at), shadow_class, twins, runtime);
    } else if (write.effect->kind == Effect::kStrings) {
      Argument* vector = write.at->getFunction()->getArg(write.effect->target);
      Builder builder(After(vector));
      runtime.Call(builder, "__bastion_record_strings", {vector, builder.getInt64(shadow_class)});
    } else if (write.effect->kind == Effect::kResize && MovesEntries(index)) {
      resizes.push_back(&write);
    } else {
      InstrumentEffect(index, ends.try_emplace(write.at, After(write.at)).first->second, twins,
                       runtime);
    }
  }
  for (const Write* write : resizes)
    ReplaceResize(cast<CallBase>(*write->at), *write->effect, runtime);

  std::vector<InitialValue> initial;
  for (GlobalVariable* global : Globals()) initial.push_back({global, SHADOW_CLASS_ANY});
  AddStartUp(module_, points_to_.world() == World::kLibrary, initial, runtime);
}

}  // namespace bastion
