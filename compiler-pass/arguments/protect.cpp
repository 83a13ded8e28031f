#include "compiler-pass/arguments/protect.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>

#include "compiler-pass/arguments/bindings.h"
#include "compiler-pass/arguments/prepare.h"
#include "compiler-pass/arguments/shadow_writes.h"

namespace bastion {
namespace {

using namespace llvm;

// Instructions. Beyond this, objects can no longer be told apart; see views.h.
constexpr unsigned kLargeProgram = 30'000;

World WorldOf(const LinkOptions& options) {
  if (options.shared) return World::kLibrary;
  return options.exports_all ? World::kClosedProgram : World::kProgram;
}

void ListLookups(const PointsTo& points_to, facts::SourceFactsT& facts) {
  append_range(facts.lookups, points_to.lookups());
  append_range(facts.open_lookup_types, points_to.open_lookup_types());
  if (!points_to.solved()) facts.open_lookup_types.push_back(0);
}

void ListExports(const Module& module, facts::SourceFactsT& facts) {
  for (const GlobalValue& global : module.global_values()) {
    if (global.isDeclarationForLinker() || !global.hasDefaultVisibility() ||
        global.hasLocalLinkage() || global.hasAppendingLinkage() || global.getName() == "main") {
      continue;
    }
    facts.exports.push_back(GlobalValue::dropLLVMManglingEscape(global.getName()).str());
  }
}

// In a function with debug information, a call that may be inlined must have a location.
void LocateCalls(Function& function, const Runtime& runtime) {
  DISubprogram* source = function.getSubprogram();
  for (Instruction& instruction : instructions(function)) {
    if (source == nullptr || instruction.getDebugLoc() || !runtime.IsCall(instruction)) continue;
    instruction.setDebugLoc(DILocation::get(function.getContext(), source->getLine(), 0, source));
  }
}

}  // namespace

void ProtectArguments(Module& module, const LinkOptions& options, facts::SourceFactsT& facts) {
  const World world = WorldOf(options);
  Normalize(module);
  const FunctionSet allocators = FindAllocators(module, world);
  const Clones clones = CloneHelpers(module, world, allocators);
  const CallSet looping = FindLoopingTailCalls(module, CallTypes(module));
  SettleTailCalls(module, looping);

  std::optional<PointsTo> analysis;
  const bool is_large = options.by_field || module.getInstructionCount() >= kLargeProgram;
  if (!is_large) analysis.emplace(module, world, allocators, false);
  if (!analysis || !analysis->solved()) analysis.emplace(module, world, allocators, true);
  PointsTo& points_to = *analysis;
  Slice slice(module, points_to);
  std::vector<DoorCall> door_calls = GradeDoorCalls(module, options, points_to, slice);
  ListLookups(points_to, facts);
  if (world == World::kClosedProgram) ListExports(module, facts);

  const auto is_own = [](Function* function) { return !function->isDeclarationForLinker(); };
  const auto own = to_vector(make_filter_range(make_pointer_range(module), is_own));
  Expected<Runtime> runtime = Runtime::LinkInto(module, options);
  if (!runtime) {
    module.getContext().emitError("bastion: cannot use the runtime: " +
                                  toString(runtime.takeError()));
    return;
  }
  Twins twins(points_to, slice, *runtime, looping);
  for (Function* function : own) twins.Build(*function);
  BindDoorCalls(std::move(door_calls), twins, *runtime, facts);
  BindCallers(module, points_to, slice, looping, *runtime, facts);
  ShadowWriter writer(module, points_to, slice, twins, *runtime);
  writer.InstrumentWrites();
  writer.AddStartUp(options);
  for (Function* function : own) LocateCalls(*function, *runtime);
  DropClones(clones, runtime->callers());

  facts.counts->write_mem = runtime->Count("ctx_write_mem") + runtime->Count("__bastion_record") +
                            runtime->Count("__bastion_fill") + runtime->Count("__bastion_copy");
  facts.counts->bind_mem = runtime->Count("ctx_bind_mem");
  facts.counts->bind_const = runtime->Count("ctx_bind_const");
}

}  // namespace bastion
