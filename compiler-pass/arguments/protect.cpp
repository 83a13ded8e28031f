#include "compiler-pass/arguments/protect.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InstIterator.h>

#include "compiler-pass/arguments/bindings.h"
#include "compiler-pass/arguments/prepare.h"
#include "compiler-pass/fields/field_slice.h"
#include "compiler-pass/objects/slice.h"

namespace bastion {
namespace {

using namespace llvm;

// Instructions. Beyond this, objects can no longer be told apart, since every void *
// comes to reach them all.
constexpr unsigned kLargeProgram = 30'000;

// The runtime's functions that the paper would count as ctx_write_mem, by how their names start.
constexpr std::array kWriters{"ctx_write_mem",   "__bastion_record",  "__bastion_fill",
                              "__bastion_copy",  "__bastion_update",  "__bastion_move",
                              "__bastion_adopt", "__bastion_refresh", "__bastion_watch",
                              "__bastion_guest"};

World WorldOf(const LinkOptions& options) {
  if (options.shared) return World::kLibrary;
  return options.exports_all ? World::kClosedProgram : World::kProgram;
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
  // A library with no arguments of its own to track has no use for the slower analysis.
  const bool is_large = options.by_field ||
                        (options.shared && !MayTrackArguments(module, options)) ||
                        module.getInstructionCount() >= kLargeProgram;
  const FunctionSet allocators = is_large ? FunctionSet() : FindAllocators(module, world);
  const Clones clones = is_large ? Clones() : CloneHelpers(module, world, allocators);
  const CallSet looping = FindLoopingTailCalls(module, CallTypes(module));
  SettleTailCalls(module, looping);

  // A small library has both: one for its own arguments, and one for its host's.
  std::optional<PointsTo> points_to;
  std::optional<Slice> by_object;
  std::optional<FieldSlice> by_field;
  if (!is_large && points_to.emplace(module, world, allocators).solved())
    by_object.emplace(module, *points_to);
  if (!by_object || world == World::kLibrary) by_field.emplace(module, world);
  Tracking* slice = by_object ? static_cast<Tracking*>(&*by_object) : &*by_field;
  facts.is_guest = by_field && by_field->IsGuest();
  facts.takes_guests = slice->takes_guests();
  std::vector<DoorCall> door_calls = GradeDoorCalls(module, options, *slice);
  append_range(facts.lookups, slice->calls().lookups());
  append_range(facts.open_lookup_types, slice->calls().open_lookup_types());
  if (world == World::kClosedProgram) ListExports(module, facts);

  const auto is_own = [](Function* function) { return !function->isDeclarationForLinker(); };
  const auto own = to_vector(make_filter_range(make_pointer_range(module), is_own));
  Expected<Runtime> runtime = Runtime::LinkInto(module, options);
  if (!runtime) {
    module.getContext().emitError("bastion: cannot use the runtime: " +
                                  toString(runtime.takeError()));
    return;
  }
  Twins twins(*slice, *runtime, looping);
  for (Function* function : own) twins.Build(*function);
  BindDoorCalls(std::move(door_calls), twins, *runtime, facts);
  BindCallers(module, *slice, looping, *runtime, facts);
  if (by_object && facts.is_guest) {
    by_field->Leave(by_object->Writers());
    by_field->InstrumentWrites(twins, *runtime);
  }
  slice->InstrumentWrites(twins, *runtime);
  for (Function* function : own) LocateCalls(*function, *runtime);
  DropClones(clones, runtime->callers());

  for (const char* writer : kWriters) facts.counts->write_mem += runtime->Count(writer);
  facts.counts->bind_mem = runtime->Count("ctx_bind_mem");
  facts.counts->bind_const = runtime->Count("ctx_bind_const");
}

}  // namespace bastion
