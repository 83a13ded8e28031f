// PointsTo: the constraints of globals and of instructions other than calls.
#include <llvm/IR/Constants.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/objects/points_to.h"

namespace bastion {
namespace {

using namespace llvm;

std::optional<int64_t> Scaled(const Value* index, uint64_t stride) {
  const auto* number = dyn_cast<ConstantInt>(index);
  if (number == nullptr || number->getBitWidth() > 64) return std::nullopt;
  return static_cast<int64_t>(static_cast<uint64_t>(number->getSExtValue()) * stride);
}

// Whether a pointer is used only as an element of its array, and not to find what lies after that.
bool IsUsedAsElement(const GEPOperator& gep, Type* element, uint64_t size) {
  return all_of(gep.users(), [&](const User* user) {
    if (const auto* next = dyn_cast<GEPOperator>(user))
      return next->getSourceElementType() == element;
    const auto* bulk = dyn_cast<MemIntrinsic>(user);
    return bulk != nullptr && ConstantOf(bulk->getLength()) == size;
  });
}

// A pointer can be copied a byte at a time too.
bool IsCopiedPiece(const Value* value) {
  return isa<LoadInst>(value) && any_of(value->users(), IsaPred<StoreInst>);
}

bool IsAddress(const Value* value) { return isa<PtrToIntOperator>(value); }

}  // namespace

NodeId PointsTo::NodeAt(ObjectId object) {
  const NodeId node = graph_.NewNode();
  graph_.Add(node, memory_.object(object).start);
  return node;
}

NodeId PointsTo::NodeOf(Value* value) {
  if (isa<ConstantData>(value) || !isa<Constant, Instruction, Argument>(value)) return nothing_;
  const auto [entry, added] = nodes_.try_emplace(value);
  if (!added) return entry->second;
  const NodeId node = entry->second = graph_.NewNode();
  if (auto* constant = dyn_cast<Constant>(value)) AddConstant(*constant, node);
  return node;
}

NodeId PointsTo::Map(NodeId from, std::function<PlaceId(PlaceId)> step) {
  const NodeId to = graph_.NewNode();
  graph_.Watch(from, [this, to, step = std::move(step)](PlaceId at) { graph_.Add(to, step(at)); });
  return to;
}

NodeId PointsTo::Shifted(NodeId from, std::optional<int64_t> offset) {
  if (offset == 0 || from == nothing_) return from;
  return Map(from, [this, offset](PlaceId at) { return memory_.Shift(at, offset); });
}

NodeId PointsTo::Contents(NodeId node, Size size) {
  const auto [entry, added] = contents_.try_emplace({node, size.value_or(0)});
  if (!added) return entry->second;
  const NodeId into = entry->second = graph_.NewNode();
  graph_.Watch(node, [this, size, into](PlaceId at) { memory_.Read(at, size, into); });
  return into;
}

void PointsTo::AddStore(NodeId address, Size size, NodeId value) {
  if (value == nothing_) return;
  graph_.Watch(address, [this, size, value](PlaceId at) {
    if (!memory_.ObjectAt(at).read_only) memory_.Write(at, size, value);
  });
}

void PointsTo::RaiseDoubt(NodeId address, Size size, const Doubt& doubt) {
  graph_.Watch(address, [this, size, doubt](PlaceId at) {
    if (memory_.ObjectAt(at).kind == Object::kForeign) return;
    Span span;
    memory_.AddToSpan(at, size, span);
    memory_.RaiseDoubt(span, doubt);
  });
}

void PointsTo::AddConstant(Constant& constant, NodeId node) {
  if (auto* global = dyn_cast<GlobalVariable>(&constant)) {
    const bool is_own = !global->isDeclarationForLinker();
    const ObjectId id = is_own
                            ? memory_.NewObject(Object::kVariable, global, global->getValueType())
                            : memory_.NewFlatObject(Object::kForeign, global);
    memory_.object(id).read_only = is_own && global->isConstant();
    graph_.Add(node, memory_.object(id).start);
  } else if (isa<Function, GlobalIFunc>(constant)) {
    const ObjectId id = memory_.NewFlatObject(Object::kFunction, &constant);
    memory_.object(id).read_only = true;
    graph_.Add(node, memory_.object(id).start);
  } else if (isa<ConstantExpr>(constant)) {
    AddOperator(cast<Operator>(constant), node);
  } else if (!isa<BlockAddress>(constant)) {
    for (Value* part : constant.operands()) graph_.Connect(NodeOf(part), node);
  }
}

void PointsTo::AddInitializer(NodeId at, Constant* value) {
  if (!value->needsRelocation()) return;
  Type* type = value->getType();
  if (!type->isAggregateType()) {
    graph_.Watch(at, [this, size = SizeOfAccess(module_, type),
                      from = NodeOf(value)](PlaceId place) { memory_.Write(place, size, from); });
    return;
  }
  Struct own = type->isStructTy() ? structs_.Of(type) : nullptr;
  if (own != nullptr) {
    at = views_.View(at, own);
  } else if (structs_.Of(type) == nullptr) {
    at = Shifted(at, std::nullopt);
  }
  for (unsigned i = 0; i < value->getNumOperands(); ++i) {
    auto* part = cast<Constant>(value->getOperand(i));
    if (!part->needsRelocation()) continue;
    const auto field = [this, i](PlaceId place) { return memory_.Field(place, i); };
    AddInitializer(own != nullptr ? Map(at, field) : at, part);
  }
}

void PointsTo::AddGlobal(GlobalVariable& global) {
  if (global.getName().starts_with("llvm.")) {  // Constructors, and what assembly refers to.
    if (global.hasInitializer()) {
      Escape(NodeOf(global.getInitializer()), {Doubt::kUnseenWriter, "it is marked as used"});
    }
    return;
  }
  const NodeId node = NodeOf(&global);
  const ObjectId id = memory_.place(graph_.Places(node).find_first()).object;
  Object& object = memory_.object(id);
  if (global.isDeclarationForLinker()) {
    object.doubt = {Doubt::kLibraryOutput, "it is the library variable " + global.getName().str()};
    if (global.getName() == "optarg") {
      graph_.Connect(Shifted(Channel(kOptionArguments), std::nullopt), object.all_in);
    } else {
      memory_.MakeForeign(id, given_away_, library_);
    }
    return;
  }
  AddInitializer(node, global.getInitializer());
  if (global.hasSection() || global.isExternallyInitialized()) {
    Escape(node, {Doubt::kUnseenWriter, "it can be reached through its section"});
  }
}

NodeId PointsTo::AddGep(GEPOperator& gep) {
  NodeId node = NodeOf(gep.getPointerOperand());
  bool is_first = true;
  bool is_in_array = false;  // The last step gave an array whose type the analysis knows.
  bool may_be_past_end = false;
  for (auto step = gep_type_begin(gep); step != gep_type_end(gep); ++step, is_first = false) {
    if (StructType* outer = step.getStructTypeOrNull()) {
      const auto field = static_cast<unsigned>(*ConstantOf(step.getOperand()));
      may_be_past_end = false;
      node = structs_.Of(outer) == nullptr
                 ? Shifted(node, structs_.OffsetOf(outer, field))
                 : Map(node, [this, field](PlaceId at) { return memory_.Field(at, field); });
      is_in_array = structs_.Of(outer) != nullptr;
      continue;
    }
    Type* element = step.getIndexedType();
    const std::optional<int64_t> offset = Scaled(step.getOperand(), structs_.SizeOf(element));
    if (Struct type = structs_.Of(element)) {
      if (!is_in_array) node = views_.View(node, type);
      is_in_array = true;
      const auto* array = dyn_cast<ArrayType>(gep.getSourceElementType());
      may_be_past_end =
          offset != 0 && (is_first || array == nullptr || array->getNumElements() <= 1);
    } else if (is_first || !is_in_array) {
      node = Shifted(node, offset);
    }
  }
  Type* last = gep.getResultElementType();
  if (may_be_past_end && !IsUsedAsElement(gep, last, structs_.SizeOf(last))) {
    return Shifted(node, std::nullopt);
  }
  return node;
}

void PointsTo::AddArithmetic(Operator& operation, NodeId node) {
  Value* left = operation.getOperand(0);
  Value* right = operation.getOperand(1);
  switch (operation.getOpcode()) {
    case Instruction::Sub:
      // The difference of two addresses is a length.
      if (!IsAddress(right)) graph_.Connect(Shifted(NodeOf(left), Scaled(right, UINT64_MAX)), node);
      return;
    case Instruction::Add:
      graph_.Connect(Shifted(NodeOf(left), Scaled(right, 1)), node);
      graph_.Connect(Shifted(NodeOf(right), Scaled(left, 1)), node);
      return;
    case Instruction::And:
    case Instruction::Or:
    case Instruction::Xor: {
      // Setting and clearing the lowest bits tags a pointer, and does not move it.
      const std::optional<int64_t> mask = Scaled(right, 1);
      const bool is_tag = mask && *mask >= -8 && *mask < 8;
      const bool is_flag = IsAddress(left) && isa<ZExtInst, SExtInst>(right);
      const std::optional<int64_t> offset =
          is_tag || is_flag ? std::optional<int64_t>(0) : std::nullopt;
      graph_.Connect(Shifted(NodeOf(left), offset), node);
      graph_.Connect(Shifted(NodeOf(right), offset), node);
      return;
    }
    case Instruction::Shl:
    case Instruction::LShr:
    case Instruction::AShr:
    case Instruction::Mul:
    case Instruction::UDiv:
      graph_.Connect(Shifted(NodeOf(left), std::nullopt), node);
      if (IsAddress(left)) graph_.Connect(NodeOf(left), scrambled_);
      return;
    default:
      return;
  }
}

void PointsTo::AddOperator(Operator& operation, NodeId node) {
  if (auto* gep = dyn_cast<GEPOperator>(&operation)) {
    graph_.Connect(AddGep(*gep), node);
    if (isa<ConstantPointerNull>(gep->getPointerOperand())) {
      for (Value* index : gep->indices()) graph_.Connect(NodeOf(index), node);
    }
  } else if (Instruction::isBinaryOp(operation.getOpcode())) {
    AddArithmetic(operation, node);
  } else {
    for (Value* operand : operation.operands()) graph_.Connect(NodeOf(operand), node);
  }
  if (operation.getOpcode() != Instruction::IntToPtr) return;
  const Value* integer = operation.getOperand(0);
  // Small constants, and narrow integers, are markers and numbers that only pose as pointers.
  constexpr int64_t kLowestMapping = 1 << 16;
  if (Scaled(integer, 1).value_or(INT64_MAX) < kLowestMapping || isa<SExtInst>(integer)) return;
  made_from_integers_.push_back(node);
  // Halves that are put together again, as makecontext demands.
  const auto* joined = dyn_cast<BinaryOperator>(integer);
  const auto is_shifted = [](const Value* half) {
    return Operator::getOpcode(half) == Instruction::Shl;
  };
  if (isa<ZExtInst>(integer) || (joined != nullptr && any_of(joined->operands(), is_shifted))) {
    graph_.Connect(scrambled_, node);
  }
}

// A value and its shadow copy cannot change in one step, so another thread could see them differ.
void PointsTo::AddAtomic(Instruction& instruction, Value* address, Value* value) {
  Type* type = value != nullptr ? value->getType() : instruction.getType();
  const Size size = SizeOfAccess(module_, type);
  RaiseDoubt(NodeOf(address), size,
             {Doubt::kUnseenWriter, "it is an atomic variable", &instruction});
  if (!MayHoldPointer(type)) return;
  graph_.Connect(Contents(NodeOf(address), size), NodeOf(&instruction));
  if (value != nullptr) AddStore(NodeOf(address), size, NodeOf(value));
}

void PointsTo::AddInstruction(Instruction& instruction) {
  Type* type = instruction.getType();
  if (auto* call = dyn_cast<CallBase>(&instruction)) {
    AddCall(*call);
  } else if (auto* local = dyn_cast<AllocaInst>(&instruction)) {
    Type* declared = local->isArrayAllocation() ? nullptr : local->getAllocatedType();
    graph_.Connect(NodeAt(memory_.NewObject(Object::kVariable, local, declared)), NodeOf(local));
  } else if (auto* update = dyn_cast<AtomicRMWInst>(&instruction)) {
    AddAtomic(instruction, update->getPointerOperand(), update->getValOperand());
  } else if (auto* exchange = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    AddAtomic(instruction, exchange->getPointerOperand(), exchange->getNewValOperand());
  } else if (auto* load = dyn_cast<LoadInst>(&instruction)) {
    const NodeId address = NodeOf(load->getPointerOperand());
    read_addresses_.push_back(address);
    if (MayHoldPointer(type) || IsCopiedPiece(load)) {
      graph_.Connect(Contents(address, SizeOfAccess(module_, type)), NodeOf(load));
    }
  } else if (auto* store = dyn_cast<StoreInst>(&instruction)) {
    Value* value = store->getValueOperand();
    const NodeId address = NodeOf(store->getPointerOperand());
    const Size size = SizeOfAccess(module_, value->getType());
    writes_.push_back({store, address, size});
    if (store->isAtomic()) AddAtomic(instruction, store->getPointerOperand(), value);
    if (MayHoldPointer(value->getType()) || IsCopiedPiece(value))
      AddStore(address, size, NodeOf(value));
  } else if (auto* exit = dyn_cast<ReturnInst>(&instruction)) {
    Value* value = exit->getReturnValue();
    if (value != nullptr) graph_.Connect(NodeOf(value), ResultOf(*exit->getFunction()));
  } else if (isa<LandingPadInst, VAArgInst>(instruction)) {
    graph_.Connect(library_, NodeOf(&instruction));
  } else if (MayHoldPointer(type) && !isa<ZExtInst, SExtInst>(instruction)) {
    AddOperator(cast<Operator>(instruction), NodeOf(&instruction));
  } else if (isa<TruncInst, PtrToIntInst>(instruction)) {
    Value* whole = instruction.getOperand(0);
    if (IsAddress(whole) || whole->getType()->isPointerTy())
      graph_.Connect(NodeOf(whole), scrambled_);
  }
}

}  // namespace bastion
