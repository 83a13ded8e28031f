// Cells: the ways in which a cell is written without its name.
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/fields/cells.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr const char* kKeptByLibrary = "its address is kept in a library's struct";

Spot WholeOf(Struct type) { return {.kind = Spot::kStruct, .type = type}; }

bool PassesPointers(const Function& function) {
  const Prototype prototype(&function);
  const auto may_be_struct = [](char kind) {
    return kind == annotation::kPointer || kind == annotation::kVoidPointer ||
           kind == annotation::kReadOnlyPointer;
  };
  return (function.getReturnType()->isPointerTy() && may_be_struct(prototype.Result())) ||
         any_of(function.args(), [&](const Argument& one) {
           return one.getType()->isPointerTy() &&
                  may_be_struct(prototype.Parameter(one.getArgNo()));
         });
}

// Methods have no prototype, and what the compiler itself calls has no declaration.
bool IsSystemFunction(const Function& function) {
  const StringRef name = function.getName();
  return Prototype(&function).is_system() || function.isIntrinsic() || name.starts_with("__") ||
         name.starts_with("_Unwind_") || name.starts_with("_Zn") || name.starts_with("_Zd") ||
         (name.starts_with("_Z") && StringRef(demangle(name)).split('(').first.contains("std::"));
}

// Such a struct passes for the system's, but a library can only have been given a field of it.
bool IsUnnamed(const Type* type) {
  const auto* record = dyn_cast<StructType>(type);
  return record != nullptr && record->hasName() && record->getName().starts_with("struct.anon");
}

}  // namespace

void Cells::Doubt(const Spot& spot, Size size, const std::string& reason, const Value* where) {
  for (const Slot& slot : spots_.SlotsAt(spot, size)) {
    FieldCell& cell = cells_[slot.holder];
    if (!cell.doubt.empty()) continue;
    cell.doubt = reason;
    cell.where = where;
  }
}

void Cells::Loosen(const Spot& spot, Size size) {
  for (const Slot& slot : spots_.SlotsAt(spot, size))
    cells_[slot.holder].is_open = cells_[slot.holder].is_loose = true;
}

bool Cells::HoldsPointers(Struct type) {
  return any_of(spots_.structs().Leaves(type), [](const Leaf& leaf) {
    return leaf.owner->getElementType(leaf.field)->isPointerTy();
  });
}

// Fields that start at one address share a class. A field under anything else is open.
void Cells::Overlay(Struct one, Struct other) {
  Structs& structs = spots_.structs();
  if (structs.StartsWith(one, other) || structs.StartsWith(other, one)) return;
  const auto is_cell = [&](const Leaf& leaf) {
    return !structs.IsSystem(leaf.owner) &&
           !leaf.owner->getElementType(leaf.field)->isAggregateType();
  };
  for (const Leaf& first : structs.Leaves(one)) {
    for (const Leaf& second : structs.Leaves(other)) {
      if (first.begin >= second.end || second.begin >= first.end) continue;
      const Holder left{first.owner, first.field};
      const Holder right{second.owner, second.field};
      if (is_cell(first) && is_cell(second)) {
        cells_[left].overlaps.push_back(right);
        cells_[right].overlaps.push_back(left);
      } else {
        for (const Holder& each : {left, right}) Loosen({Spot::kHolder, each}, 1);
      }
    }
  }
}

void Cells::ReadNotes() {
  Structs& structs = spots_.structs();
  for (const auto& [one, other] : structs.casts()) Overlay(one, other);
  std::map<uint64_t, Spot> prefixes;
  for (const Structs::Note& note : structs.ReadNotes(module_)) {
    if (structs.IsSystem(note.type) || note.offset >= structs.SizeOf(note.type)) continue;
    Spot spot = WholeOf(note.type);
    spot.offset = note.offset;
    const Holder field{
        note.type, module_.getDataLayout().getStructLayout(note.type)->getElementContainingOffset(
                       note.offset)};
    switch (note.kind) {
      case annotation::kInHeader:
        in_headers_.push_back(note.type);
        break;
      case annotation::kAsBytes:  // One with pointers does not come from outside the process.
        if (!HoldsPointers(note.type)) Loosen(spot, std::nullopt);
        break;
      case annotation::kInUnion:
      case annotation::kRaw:
        Loosen(spot, std::nullopt);
        break;
      case annotation::kAddressed:
        addressed_.insert(field);
        if (spots_.Own(field.type()) == nullptr || note.offset == 0) Loosen(spot, 1);
        break;
      case annotation::kPointedTo:
      case annotation::kLent:
        if (spots_.Own(field.type()) != nullptr) break;
        Loosen(spot, 1);
        if (note.kind == annotation::kLent && !field.type()->isAggregateType())
          Doubt(spot, 1, kKeptByLibrary, nullptr);
        break;
      case annotation::kPrefix: {
        const auto [first, added] = prefixes.try_emplace(note.hash, spot);
        if (added || first->second.type == note.type) break;
        const auto one = spots_.ScalarAt(spot, 1);
        const auto other = spots_.ScalarAt(first->second, 1);
        if (!one || !other || one->holder == other->holder ||
            one->holder.type() != other->holder.type())
          break;
        cells_[one->holder].overlaps.push_back(other->holder);
        cells_[other->holder].overlaps.push_back(one->holder);
      }
    }
  }
}

void Cells::FindEscapes(Value& address) {
  const Spot spot = spots_.Name(&address);
  for (const Use& use : address.uses()) {
    User* user = use.getUser();
    if (isa<GEPOperator>(user) && isa<Constant>(user)) FindEscapes(*user);
    if (spot.kind != Spot::kHolder) continue;
    auto* store = dyn_cast<StoreInst>(user);
    const auto* call = dyn_cast<CallBase>(user);
    const Model* model = call != nullptr ? calls_.CalleesOf(*call).model : nullptr;
    const auto* intrinsic = dyn_cast<IntrinsicInst>(user);
    const bool is_handed_back = model != nullptr &&
                                model->result.parameter == static_cast<int>(use.getOperandNo()) &&
                                !call->use_empty();
    const bool stays =
        isa<GEPOperator>(user)
            ? spots_.Name(user).kind != Spot::kElsewhere || spot.holder.type()->isAggregateType()
        : store != nullptr ? use.getOperandNo() != 0
        : model != nullptr
            ? !is_handed_back && !model->callback && !(model->send && model->send->by_value)
        : intrinsic != nullptr ? intrinsic->isAssumeLikeIntrinsic() ||
                                     intrinsic->getIntrinsicID() == Intrinsic::threadlocal_address
                               : isa<LoadInst, ICmpInst>(user);
    if (stays) continue;
    cells_[spot.holder].is_open = true;
    // Spots::Resolve follows an address through merges and parameters, and no further.
    const bool is_followed =
        isa<PHINode, SelectInst>(user) || (call != nullptr && model == nullptr);
    if (!is_followed) Loosen(spot, 1);
    // Neighbouring fields of one type may be indexed like an array.
    const auto* index = dyn_cast<GEPOperator>(user);
    if (Struct owner = spot.holder.owner; index != nullptr && owner != nullptr &&
                                          index->getSourceElementType() == spot.holder.type() &&
                                          !spot.holder.type()->isIntegerTy(8)) {
      for (Holder next = spot.holder;
           next.field < owner->getNumElements() && next.type() == spot.holder.type(); ++next.field)
        Loosen({Spot::kHolder, next}, 1);
    }
    // A library may write through what it finds in one of its structs at any later time.
    const auto* table = dyn_cast<ConstantStruct>(user);
    const bool is_kept = store != nullptr
                             ? spots_.Name(store->getPointerOperand()).is_in_system_struct
                             : table != nullptr && spots_.Own(table->getType()) == nullptr &&
                                   spots_.structs().Of(table->getType()) != nullptr;
    if (is_kept && !spot.holder.type()->isAggregateType()) Doubt(spot, 1, kKeptByLibrary, store);
  }
}

void Cells::FindKeptAddress(Instruction& instruction) {
  SmallVector<Value*, 2> kept;
  if (auto* call = dyn_cast<CallBase>(&instruction)) {
    const Callees& callees = calls_.CalleesOf(*call);
    const bool is_variadic = !callees.own.empty() && call->getFunctionType()->isVarArg();
    if (is_variadic)
      kept.append(call->arg_begin() + call->getFunctionType()->getNumParams(), call->arg_end());
    const Model* model = callees.model;
    if (model != nullptr && model->result.parameter != kNoParameter && !call->use_empty())
      kept.push_back(call->getArgOperand(model->result.parameter));
  } else if (isa<StoreInst, ReturnInst, PtrToIntInst>(instruction) &&
             instruction.getNumOperands() != 0) {
    kept.push_back(instruction.getOperand(0));
  }
  for (Value* address : kept) {
    if (!address->getType()->isPointerTy()) continue;
    for (const Spot& spot : spots_.Resolve(address)) {
      if (spot.kind == Spot::kHolder) Loosen(spot, 1);
    }
  }
}

void Cells::ExposeArgument(const TypedCalls::LibraryCall& library, unsigned position) {
  CallBase& call = *library.call;
  const Prototype prototype(library.declaration);
  const char kind = prototype.Parameter(position);
  const std::string reason = "it is given to " + (call.isInlineAsm() ? "inline assembly"
                                                  : library.declaration != nullptr
                                                      ? demangle(library.declaration->getName())
                                                      : "a library");
  const bool is_untyped = kind == annotation::kVoidPointer || kind == annotation::kReadOnlyPointer;
  for (Spot spot : spots_.Resolve(call.getArgOperand(position))) {
    // The address of a global's first field is that of the global.
    if (const auto first = spots_.ScalarAt(spot, 1);
        first && kind == annotation::kPointer && prototype.is_system())
      spot = {Spot::kHolder, first->holder};
    const Value* variable =
        spot.kind == Spot::kHolder ? spot.holder.variable : spot.context.variable;
    const bool is_local = isa_and_nonnull<AllocaInst>(variable);
    if (spot.kind == Spot::kHolder) {
      // The library may keep the address. A buffer is filled at once, unless a handle is made for
      // it.
      const bool is_written = kind == annotation::kPointer || kind == annotation::kVoidPointer ||
                              kind == annotation::kText;
      const bool is_kept = !spot.holder.type()->isAggregateType() ||
                           (ReturnsHandle(call, prototype) &&
                            (kind != annotation::kPointer || IsUnnamed(spot.holder.type())));
      if (is_written && is_kept) Doubt(spot, 1, reason, &call);
    } else if (call.isInlineAsm() || (is_untyped && !prototype.Has(annotation::kCallback) &&
                                      (is_local || IsLength(call, position + 1)))) {
      // Anything else is a handle. This may be copied, and come back from anywhere.
      Doubt(spot, std::nullopt, reason, &call);
    }
  }
}

void Cells::Expose(const TypedCalls::LibraryCall& library) {
  CallBase& call = *library.call;
  if (const Model* model = library.model) {
    if (!model->send || !model->send->size || model->send->channel != kKernel) return;
    for (const Spot& spot : spots_.Resolve(call.getArgOperand(model->send->parameter))) {
      if (spot.kind == Spot::kStruct) Loosen(spot, std::nullopt);
    }
    return;
  }
  if (library.declaration != nullptr && !IsSystemFunction(*library.declaration) &&
      PassesPointers(*library.declaration))
    boundary_ = &call;
  for (const Use& argument : call.args()) {
    if (argument->getType()->isPointerTy()) ExposeArgument(library, argument.getOperandNo());
  }
}

void Cells::ExposeExports() {
  for (GlobalValue& global : module_.global_values()) {
    const auto* import = dyn_cast<Function>(&global);
    has_host_ |= calls_.world() == World::kLibrary && import != nullptr &&
                 import->isDeclaration() && !import->use_empty() && !IsSystemFunction(*import);
    auto* variable = dyn_cast<GlobalVariable>(&global);
    const bool is_foreign = variable != nullptr && variable->isDeclarationForLinker() &&
                            spots_.Own(variable->getValueType()) != nullptr;
    const bool has_section =
        variable != nullptr && (variable->hasSection() || variable->isExternallyInitialized());
    const bool is_looked_up = !global.hasLocalLinkage() &&
                              calls_.lookups().contains(global.getName().str()) &&
                              !calls_.may_open();
    if (!calls_.IsExported(global) && !is_foreign && !has_section && !is_looked_up) continue;
    const auto* function = dyn_cast<Function>(&global);
    if (function != nullptr ? PassesPointers(*function)
                            : !has_section && MayHoldPointer(global.getValueType()))
      boundary_ = &global;
    if (variable == nullptr || variable->isConstant()) continue;
    Doubt(spots_.StartOf(variable->getValueType(), {.variable = variable}), std::nullopt,
          "other code can reach it through " + global.getName().str(), nullptr);
  }
  if (boundary_ == nullptr) return;
  const auto* call = dyn_cast<CallBase>(boundary_);
  const std::string name =
      demangle((call != nullptr ? call->getCalledOperand() : boundary_)->getName());
  for (Struct type : in_headers_) {
    Doubt(WholeOf(type), std::nullopt, "other modules may write its struct, as through " + name,
          boundary_);
  }
}

}  // namespace bastion
