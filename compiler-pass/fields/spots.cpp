#include "compiler-pass/fields/spots.h"

#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/arguments/prototype.h"

namespace bastion {
namespace {

using namespace llvm;

Value* VariableOf(Value* address) {
  const auto* intrinsic = dyn_cast<IntrinsicInst>(address);
  if (intrinsic != nullptr && intrinsic->getIntrinsicID() == Intrinsic::threadlocal_address)
    address = intrinsic->getArgOperand(0);
  auto* alias = dyn_cast<GlobalAlias>(address);
  return alias != nullptr && alias->getAliaseeObject() != nullptr ? alias->getAliaseeObject()
                                                                  : address;
}

}  // namespace

Type* Holder::type() const {
  if (owner != nullptr) return owner->getElementType(field);
  const auto* local = dyn_cast<AllocaInst>(variable);
  if (local == nullptr) return cast<GlobalValue>(variable)->getValueType();
  return local->isArrayAllocation() ? ArrayType::get(local->getAllocatedType(), 0)
                                    : local->getAllocatedType();
}

Value* RootOf(Value* address) {
  while (auto* gep = dyn_cast<GEPOperator>(address)) address = gep->getPointerOperand();
  return VariableOf(address);
}

Spots::Spots(Module& module, Structs& structs, CallGraph& calls)
    : structs_(structs), calls_(calls), layout_(module.getDataLayout()) {}

Struct Spots::Own(Type* type) {
  Struct named = structs_.Of(type);
  return named != nullptr && !structs_.IsSystem(named) ? named : nullptr;
}

Spot Spots::StartOf(Type* type, const Holder& holder) {
  if (Struct own = Own(type)) return {.kind = Spot::kStruct, .type = own, .context = holder};
  return {Spot::kHolder, holder};
}

Spot Spots::OfRoot(Value* root) {
  const auto* global = dyn_cast<GlobalVariable>(root);
  if (isa<AllocaInst>(root) || (global != nullptr && !global->isDeclarationForLinker())) {
    const Holder variable{.variable = root};
    return StartOf(variable.type(), variable);
  }
  Spot spot;
  if (const auto* parameter = dyn_cast<Argument>(root)) {
    spot.is_untyped = Prototype(parameter->getParent()).Parameter(parameter->getArgNo()) ==
                      annotation::kVoidPointer;
  } else if (const auto* call = dyn_cast<CallBase>(root)) {
    const Callees& callees = calls_.CalleesOf(*call);
    spot.is_from_library =
        !callees.foreign.empty() &&
        (callees.model == nullptr || callees.model->result.kind > Pointers::kNew);
  } else if (auto* load = dyn_cast<LoadInst>(root)) {
    // C++'s containers are the system's structs too, but they hold the program's memory.
    const auto* gep = dyn_cast<GEPOperator>(load->getPointerOperand());
    Struct from = gep != nullptr ? structs_.Of(gep->getSourceElementType()) : nullptr;
    spot.is_from_library = from != nullptr && from->getName().starts_with("struct.__va_list_tag");
  } else {
    spot.is_from_library = global != nullptr;
  }
  return spot;
}

Spot Spots::View(Spot spot, Struct type) {
  while (spot.kind == Spot::kStruct && spot.offset && !(spot.type == type && spot.offset == 0)) {
    const auto offset = static_cast<uint64_t>(*spot.offset);
    if (offset >= structs_.SizeOf(spot.type)) break;
    const unsigned field = layout_.getStructLayout(spot.type)->getElementContainingOffset(offset);
    const uint64_t rest = offset - structs_.OffsetOf(spot.type, field);
    spot = StartOf(spot.type->getElementType(field), {spot.type, field});
    if (spot.kind == Spot::kStruct)
      spot.offset = rest % std::max<uint64_t>(structs_.SizeOf(spot.type), 1);
  }
  const Holder context = spot.kind == Spot::kHolder ? spot.holder : spot.context;
  return {.kind = Spot::kStruct, .type = type, .context = context, .is_computed = spot.is_computed};
}

// Arithmetic stays within an array, which is how an overflow of one is told from a write to its
// neighbour. A constant step back is container_of.
Spot Spots::Shift(Spot spot, std::optional<int64_t> offset, bool in_bytes) {
  if (offset == 0) return spot;
  if (spot.kind == Spot::kHolder) {
    const bool stays = spot.holder.variable != nullptr ||
                       (spot.holder.type()->isAggregateType() && offset.value_or(0) >= 0);
    return stays ? spot : Spot();
  }
  if (spot.kind == Spot::kStruct) {
    spot.offset = offset && spot.offset ? std::optional(*spot.offset + *offset) : std::nullopt;
    if (spot.offset && static_cast<uint64_t>(*spot.offset) >= structs_.SizeOf(spot.type)) {
      if (spot.context.variable == nullptr) return {};
      spot.offset = std::nullopt;
    }
  }
  spot.is_computed |= !offset && in_bytes;
  return spot;
}

Spot Spots::Step(Spot spot, const GEPOperator& gep) {
  for (auto step = gep_type_begin(gep); step != gep_type_end(gep); ++step) {
    const auto* index = dyn_cast<ConstantInt>(step.getOperand());
    if (StructType* outer = step.getStructTypeOrNull()) {
      const auto field = static_cast<unsigned>(index->getZExtValue());
      if (Struct own = Own(outer)) {
        const Spot whole = View(spot, own);
        spot = StartOf(outer->getElementType(field), {own, field});
        if (spot.kind == Spot::kHolder) spot.context = whole.context;
        spot.is_computed = spot.kind == Spot::kHolder && whole.is_computed;
      } else {
        spot = Shift(spot, structs_.OffsetOf(outer, field), false);
        spot.is_in_system_struct |= structs_.Of(outer) != nullptr;
      }
    } else if (Struct own = Own(step.getIndexedType())) {
      spot = View(spot, own);
    } else {
      const uint64_t stride = structs_.SizeOf(step.getIndexedType());
      const bool is_known = index != nullptr && index->getBitWidth() <= 64;
      spot = Shift(spot,
                   is_known ? std::optional(static_cast<int64_t>(index->getSExtValue() * stride))
                            : std::nullopt,
                   stride == 1);
    }
  }
  return spot;
}

Spot Spots::Name(Value* address) {
  auto* gep = dyn_cast<GEPOperator>(address);
  return gep != nullptr ? Step(Name(gep->getPointerOperand()), *gep) : OfRoot(VariableOf(address));
}

PlaceId Spots::Intern(const Spot& spot) {
  const auto [entry, added] = ids_.try_emplace(spot, spots_.size());
  if (added) spots_.push_back(spot);
  return entry->second;
}

NodeId Spots::NodeOf(Value* address) {
  const auto [entry, added] = nodes_.try_emplace(address);
  if (added) {
    entry->second = graph_.NewNode();
    unconnected_.push_back(address);
  }
  return entry->second;
}

void Spots::Connect(Value* address, NodeId node) {
  if (auto* gep = dyn_cast<GEPOperator>(address)) {
    graph_.Watch(NodeOf(gep->getPointerOperand()), [this, gep, node](PlaceId at) {
      Spot next = Step(spots_[at], *gep);
      // A loop that walks over a struct would otherwise visit each of its bytes.
      if (next.kind == Spot::kStruct && next.offset != 0 && isa<PHINode>(gep->getPointerOperand()))
        next.offset = std::nullopt;
      graph_.Add(node, Intern(next));
    });
  } else if (isa<PHINode, SelectInst>(address)) {
    for (Value* choice : cast<User>(address)->operands()) {
      if (choice->getType()->isPointerTy()) graph_.Connect(NodeOf(choice), node);
    }
  } else if (!isa<ConstantData>(address)) {
    auto* parameter = dyn_cast<Argument>(address);
    const Function* function = parameter != nullptr ? parameter->getParent() : nullptr;
    const Spot own = OfRoot(VariableOf(address));
    if (function == nullptr || own.is_untyped || function->hasAddressTaken() ||
        calls_.IsCalledFromOutside(*function)) {
      graph_.Add(node, Intern(own));
    }
    if (function == nullptr) return;
    for (CallBase* call : calls_.CallersOf(*function)) {
      Value* given = parameter->getArgNo() < call->arg_size()
                         ? call->getArgOperand(parameter->getArgNo())
                         : nullptr;
      if (given != nullptr && given->getType()->isPointerTy()) graph_.Connect(NodeOf(given), node);
    }
  }
}

std::vector<Spot> Spots::Resolve(Value* address) {
  const NodeId node = NodeOf(address);
  while (!unconnected_.empty()) {
    Value* next = unconnected_.back();
    unconnected_.pop_back();
    Connect(next, NodeOf(next));
  }
  graph_.Solve(UINT64_MAX);
  std::vector<Spot> found;
  for (const PlaceId at : graph_.Places(node)) found.push_back(spots_[at]);
  return found;
}

void Spots::AddSlots(Struct type, const Holder& context, int64_t begin, int64_t end,
                     std::vector<Slot>& slots) {
  for (unsigned i = 0; i < type->getNumElements(); ++i) {
    Type* field = type->getElementType(i);
    const auto start = static_cast<int64_t>(structs_.OffsetOf(type, i));
    const auto size = std::max<int64_t>(static_cast<int64_t>(structs_.SizeOf(field)), 1);
    if (start >= end || start + size <= begin) continue;
    if (Struct inner = Own(field)) {
      const bool is_array = field->isArrayTy();
      AddSlots(inner, {type, i}, is_array ? 0 : begin - start, is_array ? INT32_MAX : end - start,
               slots);
    } else {
      slots.push_back({{type, i}, context});
    }
  }
}

std::vector<Slot> Spots::SlotsAt(const Spot& spot, Size size) {
  std::vector<Slot> slots;
  if (spot.kind == Spot::kHolder) slots.push_back({spot.holder, spot.context});
  if (spot.kind != Spot::kStruct) return slots;
  const int64_t begin = spot.offset.value_or(0);
  const uint64_t length =
      std::min<uint64_t>(spot.offset ? size.value_or(INT32_MAX) : INT32_MAX, INT32_MAX);
  AddSlots(spot.type, spot.context, begin, begin + static_cast<int64_t>(length), slots);
  return slots;
}

std::optional<Slot> Spots::ScalarAt(const Spot& spot, Size size) {
  if (!spot.offset) return std::nullopt;
  const std::vector<Slot> slots = SlotsAt(spot, size);
  if (slots.size() != 1) return std::nullopt;
  Type* type = slots.front().holder.type();
  return !type->isAggregateType() && size && *size <= structs_.SizeOf(type)
             ? std::optional(slots.front())
             : std::nullopt;
}

}  // namespace bastion
