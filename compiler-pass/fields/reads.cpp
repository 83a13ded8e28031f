// FieldSlice: how each load can get its twin.
#include "compiler-pass/fields/field_slice.h"

namespace bastion {

using namespace llvm;

bool FieldSlice::IsLoose(const Holder& holder) {
  return any_of(cells_.GroupOf(holder), [&](const Holder& one) { return cells_[one].is_loose; });
}

bool FieldSlice::IsLoose(const Origins& origins) {
  return origins.has_blocks() ||
         any_of(origins.holders, [&](const Holder& one) { return IsLoose(one); });
}

// A pointer that has been through memory may also lead where the trace did not.
bool FieldSlice::IsLoose(const Trace& trace) {
  return !trace.gap.empty() || !trace.slots.empty() || IsLoose(trace.origins);
}

bool FieldSlice::IsPrivate(const Origins& origins) {
  return !origins.has_blocks() &&
         all_of(origins.holders, [&](const Holder& one) { return cells_.IsPrivate(one); });
}

// A number is not worth making every store watch, unless a pointee has done that, or it is a
// user's or a group's id.
void FieldSlice::ClassifyBuffer(LoadInst& load, Read& read) {
  if (!load.getType()->isIntegerTy(8) ||
      isa<AllocaInst, GlobalVariable>(RootOf(load.getPointerOperand())))
    read.trace =
        buffers_.Follow({load.getPointerOperand()},
                        spots_.Name(load.getPointerOperand()).is_in_system_struct ? kMostForPointee
                                                                                  : kMostForNumber);
  if (!read.trace) {
    read.doubt = "it is in memory that is too widely used to follow";
    return;
  }
  const Origins& origins = read.trace->origins;
  if (origins.empty()) {
    read.is_constant = read.trace->has_constant && read.trace->gap.empty();
    if (!read.is_constant)
      read.doubt =
          "it is in " + (read.trace->gap.empty() ? "memory of unknown origin" : read.trace->gap);
  } else if (!watches_bytes_ && IsLoose(*read.trace) && origins.records.empty()) {
    read.doubt = "it is in a buffer, and watching those would slow every store";
  } else {
    return;
  }
  read.trace.reset();
}

const FieldSlice::Read& FieldSlice::Classify(LoadInst& load) {
  const auto [entry, added] = reads_.try_emplace(&load);
  Read& read = entry->second;
  if (!added) return read;
  read.where = &load;
  Value* address = load.getPointerOperand();
  const Size size = SizeOfAccess(module_, load.getType());
  const auto* global = dyn_cast<GlobalVariable>(RootOf(address));
  if (global != nullptr && global->isConstant()) {
    read.is_constant = true;
    return read;
  }
  const std::vector<Spot> spots = spots_.Resolve(address);
  for (const Spot& spot : spots) {
    if (const auto slot = spots_.ScalarAt(spot, size)) read.slots.push_back(*slot);
  }
  const bool is_named = spots_.ScalarAt(spots_.Name(address), size).has_value();
  if (!is_named) {
    const bool are_open =
        all_of(read.slots, [&](const Slot& slot) { return cells_[slot.holder].is_open; });
    if (read.slots.size() != spots.size() || !are_open) read.slots.clear();
  } else if (read.slots.empty()) {
    read.slots.push_back(*spots_.ScalarAt(spots_.Name(address), size));
  }
  if (load.isAtomic()) read.doubt = "it is an atomic variable";
  if (read.slots.empty() && read.doubt.empty()) ClassifyBuffer(load, read);
  for (const Slot& slot : read.slots) {
    for (const Holder& holder : cells_.GroupOf(slot.holder)) {
      if (cells_[holder].doubt.empty()) continue;
      read.doubt = cells_[holder].doubt;
      if (cells_[holder].where != nullptr) read.where = cells_[holder].where;
    }
  }
  return read;
}

}  // namespace bastion
