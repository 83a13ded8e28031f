#include "compiler-pass/arguments/points_to.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

namespace bastion {
namespace {

using namespace llvm;

// Steps of the solver, so that the result does not depend on the machine. Some 20 s worth.
constexpr uint64_t kBudget = 40'000'000;

}  // namespace

bool MayHoldPointer(const Type* type) {
  if (type->isIntegerTy()) return type->getIntegerBitWidth() >= 64;
  return type->isPointerTy() || type->isVectorTy() || any_of(type->subtypes(), MayHoldPointer);
}

Size SizeOfAccess(const Module& module, Type* type) {
  return module.getDataLayout().getTypeStoreSize(type).getKnownMinValue();
}

Size ConstantOf(const Value* value) {
  constexpr int kMostCallers = 4;
  for (int i = 0; i < kMostCallers; ++i) {
    const auto* parameter = dyn_cast<Argument>(value);
    if (parameter == nullptr) break;
    const Function* function = parameter->getParent();
    if (!function->hasLocalLinkage() || !function->hasOneUse() || function->hasAddressTaken())
      break;
    const auto* call = dyn_cast<CallBase>(function->user_back());
    if (call == nullptr) break;
    value = call->getArgOperand(parameter->getArgNo());
  }
  const auto* number = dyn_cast<ConstantInt>(value);
  return number == nullptr ? std::nullopt : Size(number->getLimitedValue());
}

Size ConstantExtent(const CallBase& call, const Extent& extent) {
  if (extent.kind == Extent::kFixed) return extent.bytes;
  if (extent.kind != Extent::kOperand || extent.operand == kResult) return std::nullopt;
  const Size count = ConstantOf(call.getArgOperand(extent.operand));
  const Size factor =
      extent.factor == kNoParameter ? 1 : ConstantOf(call.getArgOperand(extent.factor));
  return count && factor ? Size(*count * *factor * extent.bytes) : std::nullopt;
}

PointsTo::PointsTo(Module& module, World world, const FunctionSet& allocators, bool by_field)
    : module_(module),
      world_(world),
      allocators_(allocators),
      types_(module),
      structs_(module),
      memory_(structs_, graph_, by_field),
      views_(by_field ? MakeFieldViews(memory_, graph_) : MakeObjectViews(memory_, graph_)),
      nothing_(graph_.NewNode()) {
  if (by_field) KeepSetsSmall();
  AddForeignMemory();
  for (GlobalVariable& global : module.globals()) AddGlobal(global);
  for (GlobalValue& global : module.global_values()) {
    if (global.isDeclarationForLinker() || global.getName().starts_with("llvm.")) continue;
    auto* function = dyn_cast<Function>(&global);
    if (function != nullptr && global.getName() == "main" && world != World::kLibrary) {
      AddMain(*function);
    } else if (auto* selector = dyn_cast<GlobalIFunc>(&global)) {
      OpenFunction(*selector->getResolverFunction());
    } else if (!global.hasLocalLinkage() &&
               (world != World::kClosedProgram || !global.hasDefaultVisibility())) {
      graph_.Connect(anything_, library_);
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
  } while (solved_ && (SettleHandles() || SettleIntegers() || SettlePools() || views_->Settle() ||
                       SettleSummaries() || SettleDoubts() || SettleForeignTargets()));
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
    // By field, it is not known which structs a block holds.
    const bool is_block = memory_.by_field() && object.kind == Object::kHeap && !object.flat;
    if (!is_handle && !is_block) {
      EscapePlace(at, doubt);
    } else if (!memory_.by_field()) {
      graph_.Add(handles_, at);
    }
  }
  return !handed.empty();
}

// In a large program, a site that calls its own functions is taken to call no system library's
// but those that it names.
bool PointsTo::SettleForeignTargets() {
  const auto calls = std::exchange(maybe_foreign_, {});
  for (CallBase* call : calls) {
    if (callees_[call].own.empty()) CallLibrary(*call, "", nullptr);
  }
  return !calls.empty();
}

// By field, a doubt about a block is one about the structs that it holds.
bool PointsTo::SettleDoubts() {
  const size_t before = doubted_.size();
  for (ObjectId id = 0; memory_.by_field() && id < memory_.object_count(); ++id) {
    const Object& object = memory_.object(id);
    if (object.doubt.kind == Doubt::kNone || object.read_only || object.type != nullptr) continue;
    const bool is_given_away = escaped_.contains(object.start) || escaped_.contains(object.inside);
    for (Struct view : std::vector(object.views)) {
      if (!doubted_.insert({id, view}).second) continue;
      const PlaceId start = memory_.StructPlace(id, view);
      RaiseDoubt(NodeAt(memory_.TypeObject(view)), structs_.SizeOf(view), object.doubt);
      if (is_given_away || object.kind == Object::kForeign) EscapePlace(start, object.doubt);
    }
  }
  return doubted_.size() != before;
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
      // By field, other ways into the pool are blind writes, and only another process is unseen.
      is_shared |= memory_.by_field()
                       ? arena.flat && arena.kind == Object::kHeap &&
                             arena.doubt.kind == Doubt::kUnseenWriter
                       : arena.doubt.kind != Doubt::kNone || accessed.test(arena.start) ||
                             accessed.test(arena.inside) || any_of(arena.views, [&](Struct view) {
                               return is_contained(block.views, view);
                             });
    }
    if (is_shared) graph_.Connect(pool.returned, NodeOf(pool.call));
    return is_shared;
  });
  return pool_calls_.size() != before;
}

}  // namespace bastion
