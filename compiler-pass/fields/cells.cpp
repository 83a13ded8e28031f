#include "compiler-pass/fields/cells.h"

#include <llvm/IR/InstIterator.h>

namespace bastion {
namespace {

using namespace llvm;

// With no more accesses than this, telling their contexts apart saves little.
constexpr size_t kFewAccesses = 12;

// The context of a struct at a computed offset: any that offsetof names.
Holder ComputedContext() { return {.field = 1}; }

Holder ContextOf(const Spot& spot, const Slot& slot) {
  return spot.is_computed && !slot.context ? ComputedContext() : slot.context;
}

// A table of settings writes each through its offset.
bool IsSetting(const FieldWrite& write, Spots& spots) {
  if (write.effect != nullptr || write.size <= 1U || !isa<GEPOperator>(write.address) ||
      !isa<Argument>(RootOf(write.address)))
    return false;
  const Spot spot = spots.Name(write.address);
  return spot.kind == Spot::kElsewhere && spot.is_computed && spot.is_untyped;
}

}  // namespace

Cells::Cells(Module& module, TypedCalls& calls, Spots& spots)
    : module_(module), calls_(calls), spots_(spots) {
  ReadNotes();
  for (GlobalVariable& global : module.globals()) FindEscapes(global);
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    for (Instruction& instruction : instructions(function)) AddInstruction(instruction);
    FindBulkStores(function, spots, bulk_stores_);
  }
  for (const TypedCalls::LibraryCall& library : calls.library_calls()) {
    Expose(library);
    if (library.model == nullptr) continue;
    CallBase& call = *library.call;
    for (const Effect& effect : library.model->effects) {
      Value* target = effect.target == kResult ? &call : call.getArgOperand(effect.target);
      AddWrite({&call, effect.indirect ? &call : target, ConstantExtent(call, effect.extent),
                &library, &effect});
    }
  }
  ExposeExports();
}

void Cells::AddWrite(const FieldWrite& given) {
  const FieldWrite& write = writes_.emplace_back(given);
  by_instruction_[write.at].push_back(&write);
  if (write.effect != nullptr && (write.effect->indirect || write.effect->kind > Effect::kOutput))
    return;
  for (Spot spot : spots_.Resolve(write.address)) {
    if (spot.kind == Spot::kElsewhere && write.is_copy() && write.size) {
      // Only its source, or its size, says what is copied.
      const Spot source = spots_.Name(write.source());
      if (source.kind != Spot::kStruct) {
        auto& copies = unnamed_copies_[*write.size];
        if (copies.empty() || copies.back() != &write) copies.push_back(&write);
        continue;
      }
      spot = {.kind = Spot::kStruct,
              .type = source.type,
              .offset = source.offset,
              .is_computed = spot.is_computed};
    }
    for (const Slot& slot : spots_.SlotsAt(spot, write.size))
      cells_[slot.holder].writes.push_back({ContextOf(spot, slot), &write});
  }
}

void Cells::AddInstruction(Instruction& instruction) {
  if (instruction.getType()->isPointerTy()) FindEscapes(instruction);
  FindKeptAddress(instruction);
  if (auto* load = dyn_cast<LoadInst>(&instruction)) {
    if (!load->getType()->isPointerTy()) return;
    for (const Spot& spot : spots_.Resolve(load->getPointerOperand())) {
      if (const auto slot = spots_.ScalarAt(spot, sizeof(void*)))
        cells_[slot->holder].loads.push_back({slot->context, nullptr, load});
    }
    return;
  }
  auto* store = dyn_cast<StoreInst>(&instruction);
  if (store == nullptr && !isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction)) return;
  Value* address = store != nullptr ? store->getPointerOperand() : instruction.getOperand(0);
  const Size size =
      SizeOfAccess(module_, instruction.getOperand(store != nullptr ? 0 : 1)->getType());
  AddWrite({&instruction, address, size});
  // A value and its shadow copy cannot change in one step, so another thread could see them differ.
  if (!instruction.isAtomic()) return;
  for (const Spot& spot : spots_.Resolve(address))
    Doubt(spot, size, "it is an atomic variable", &instruction);
}

std::vector<Holder> Cells::GroupOf(const Holder& holder) {
  std::vector<Holder> group{holder};
  for (size_t i = 0; i < group.size(); ++i) {
    for (const Holder& other : cells_[group[i]].overlaps) {
      if (!is_contained(group, other)) group.push_back(other);
    }
  }
  return group;
}

bool Cells::Matches(const Slot& slot, const Holder& context, size_t accesses) const {
  return accesses <= kFewAccesses || context == slot.context ||
         (context == ComputedContext() && IsAddressed(slot.context));
}

void Cells::AddCopiedFrom(const Slot& slot, const FieldWrite& copy, Sources& sources) {
  const Structs& structs = spots_.structs();
  bool is_struct = false;
  for (const Spot& spot : spots_.Resolve(copy.source())) {
    if (spot.kind == Spot::kElsewhere && slot.holder.owner != nullptr && copy.size) {
      // The context is lost only if the copy is of nothing more than the field's own struct.
      const bool is_alone = *copy.size <= structs.SizeOf(slot.holder.owner);
      sources.copied_from.push_back({slot.holder, is_alone ? Holder() : slot.context});
      is_struct = true;
    }
    if (spot.kind != Spot::kStruct) continue;
    for (const Slot& other : spots_.SlotsAt(spot, copy.size)) {
      const bool is_other_member = other.context.owner != nullptr &&
                                   copy.size > structs.SizeOf(other.holder.owner) &&
                                   other.context != slot.context;
      if (other.holder != slot.holder || is_other_member) continue;
      sources.copied_from.push_back(other);
      is_struct = true;
    }
  }
  if (!is_struct) sources.writes.push_back(&copy);
}

const Cells::Sources& Cells::SourcesOf(const Slot& slot) {
  const auto [entry, added] = sources_.try_emplace(slot);
  Sources& sources = entry->second;
  if (!added) return sources;
  SetVector<const FieldWrite*> writes;
  const FieldCell& cell = cells_[slot.holder];
  for (const FieldCell::Access& access : cell.writes) {
    if (Matches(slot, access.context, cell.writes.size())) writes.insert(access.write);
  }
  if (slot.holder.owner != nullptr) {
    for (const FieldWrite* copy : unnamed_copies_[spots_.structs().SizeOf(slot.holder.owner)]) {
      if (spots_.Name(copy->address).is_computed ? IsAddressed(slot.context) : !slot.context)
        writes.insert(copy);
    }
  }
  if (IsAddressed(slot.holder)) {
    const uint64_t size = spots_.structs().SizeOf(slot.holder.type());
    for (const FieldWrite& write : writes_) {
      if (write.size == size && IsSetting(write, spots_)) writes.insert(&write);
    }
  }
  for (const FieldWrite* write : writes) {
    if (write->is_copy()) {
      AddCopiedFrom(slot, *write, sources);
    } else {
      sources.writes.push_back(write);
    }
  }
  return sources;
}

std::vector<LoadInst*> Cells::LoadsOf(const Slot& slot) {
  std::vector<LoadInst*> loads;
  const FieldCell& cell = cells_[slot.holder];
  for (const FieldCell::Access& access : cell.loads) {
    if (Matches(slot, access.context, cell.writes.size())) loads.push_back(access.load);
  }
  return loads;
}

}  // namespace bastion
