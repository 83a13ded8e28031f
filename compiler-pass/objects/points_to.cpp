#include "compiler-pass/objects/points_to.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

namespace bastion {
namespace {

using namespace llvm;

// Steps of the solver, so that the result does not depend on the machine.
constexpr uint64_t kBudget = 40'000'000;

}  // namespace

PointsTo::PointsTo(Module& module, World world, const FunctionSet& allocators)
    : CallGraph(module, world),
      allocators_(allocators),
      structs_(module),
      memory_(structs_, graph_),
      views_(memory_, graph_),
      nothing_(graph_.NewNode()) {
  AddForeignMemory();
  for (GlobalVariable& global : module.globals()) AddGlobal(global);
  for (GlobalValue& global : module.global_values()) {
    if (global.isDeclarationForLinker() || global.getName().starts_with("llvm.")) continue;
    auto* function = dyn_cast<Function>(&global);
    if (function != nullptr && global.getName() == "main" && world != World::kLibrary) {
      AddMain(*function);
    } else if (auto* selector = dyn_cast<GlobalIFunc>(&global)) {
      OpenFunction(*selector->getResolverFunction());
    } else if (IsExported(global)) {
      Escape(NodeOf(&global), {Doubt::kUnseenWriter,
                               "other modules can reach it through " + global.getName().str()});
    }
  }
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    for (Instruction& instruction : instructions(function)) AddInstruction(instruction);
  }
  do {
    solved_ = graph_.Solve(kBudget);
  } while (solved_ && (SettleHandles() || SettleIntegers() || SettlePools() || views_.Settle()));
}

const PlaceSet& PointsTo::Places(NodeId node) {
  graph_.Solve(kBudget);
  return graph_.Places(node);
}

Span PointsTo::SpanOf(NodeId node, Size size) {
  Span span;
  for (const PlaceId at : Places(node)) {
    if (memory_.ObjectAt(at).kind != Object::kFunction) memory_.AddToSpan(at, size, span);
  }
  return span;
}

// A system library that is given one of the program's own structs as a void * cannot know its
// fields. It can only hand it back. Anything else it may well write to.
bool PointsTo::SettleHandles() {
  const auto handed = std::exchange(handed_, {});
  for (const auto& [at, doubt] : handed) {
    const Place& place = memory_.place(at);
    const Object& object = memory_.ObjectAt(at);
    const auto is_own = [&](Struct type) { return !structs_.IsSystem(type); };
    const bool is_handle = place.kind == Place::kStruct
                               ? is_own(place.type)
                               : place.kind != Place::kLeaf && any_of(object.views, is_own);
    if (is_handle) {
      graph_.Add(handles_, at);
    } else {
      EscapePlace(at, doubt);
    }
  }
  return !handed.empty();
}

// A pointer that is made from an integer of no known source points outside the program's objects.
bool PointsTo::SettleIntegers() {
  const auto nodes = std::exchange(made_from_integers_, {});
  for (const NodeId node : nodes) {
    if (graph_.Places(node).empty()) graph_.Add(node, memory_.object(opaque_).start);
  }
  return !nodes.empty();
}

// A block from a pool is its own object only if the program reaches it in no other way than
// through the allocator's result.
bool PointsTo::SettlePools() {
  PlaceSet accessed;
  for (const NodeId address : read_addresses_) accessed |= graph_.Places(address);
  for (const Write& write : writes_) {
    if (!Frees(write)) accessed |= graph_.Places(write.address);
  }
  const size_t before = pool_calls_.size();
  erase_if(pool_calls_, [&](const PoolCall& pool) {
    const Object& block = memory_.object(pool.block);
    bool is_shared = false;
    for (const PlaceId at : graph_.Places(pool.returned)) {
      const Object& arena = memory_.ObjectAt(at);
      is_shared |=
          arena.doubt.kind != Doubt::kNone || accessed.test(arena.start) ||
          accessed.test(arena.inside) ||
          any_of(arena.views, [&](Struct view) { return is_contained(block.views, view); });
    }
    if (is_shared) graph_.Connect(pool.returned, NodeOf(pool.call));
    return is_shared;
  });
  return pool_calls_.size() != before;
}

}  // namespace bastion
