#include "compiler-pass/fields/bulk_loops.h"

#include <llvm/IR/CycleInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

namespace bastion {
namespace {

using namespace llvm;

// The type and the place of an access that stands for no more than its bytes. Vector intrinsics
// wrap theirs in a struct.
bool IsRawAccess(Value* address, const Type* type, Spots& spots) {
  if (!type->isIntegerTy() && !isa<FixedVectorType>(type)) return false;
  const Spot spot = spots.Name(address);
  return spot.kind == Spot::kElsewhere && (!spot.is_in_system_struct || type->isVectorTy());
}

// The one store to a local that is otherwise only loaded. Unoptimised code keeps a value so.
StoreInst* OnlyStoreTo(Value* address) {
  auto* local = dyn_cast<AllocaInst>(address);
  if (local == nullptr || !isAllocaPromotable(local) ||
      count_if(local->users(), IsaPred<StoreInst>) != 1)
    return nullptr;
  return cast<StoreInst>(*find_if(local->users(), IsaPred<StoreInst>));
}

bool IsOnlyStored(LoadInst& first) {
  SmallSetVector<User*, 4> loads;
  loads.insert(&first);
  for (size_t i = 0; i < loads.size(); ++i) {
    for (User* user : loads[i]->users()) {
      auto* store = dyn_cast<StoreInst>(user);
      if (store == nullptr) return false;
      if (OnlyStoreTo(store->getPointerOperand()) == nullptr) continue;
      for (User* again : store->getPointerOperand()->users()) {
        if (isa<LoadInst>(again)) loads.insert(again);
      }
    }
  }
  return true;
}

// The load that a value comes from, by way of any such locals.
LoadInst* FirstLoadOf(Value* value) {
  SmallPtrSet<const Value*, 4> seen;
  while (auto* load = dyn_cast<LoadInst>(value)) {
    StoreInst* store = OnlyStoreTo(load->getPointerOperand());
    if (store == nullptr || !seen.insert(load).second) return load;
    value = store->getValueOperand();
  }
  return nullptr;
}

bool MovesBlindly(const Cycle& loop, Spots& spots) {
  const auto is_blind = [&](Instruction& instruction) {
    if (auto* load = dyn_cast<LoadInst>(&instruction))
      return IsOnlyStored(*load) || !IsRawAccess(load->getPointerOperand(), load->getType(), spots);
    return !isa<CallBase>(instruction) || isa<IntrinsicInst>(instruction);
  };
  return all_of(loop.blocks(), [&](BasicBlock* block) { return all_of(*block, is_blind); });
}

bool MayBeOverwritten(LoadInst& load, StoreInst& store) {
  return load.getParent() != store.getParent() || store.comesBefore(&load) ||
         any_of(make_range(std::next(load.getIterator()), store.getIterator()),
                [](const Instruction& between) { return between.mayWriteToMemory(); });
}

std::optional<BulkStore> AsBulkStore(StoreInst& store, Spots& spots) {
  Value* value = store.getValueOperand();
  if (store.isAtomic() || !IsRawAccess(store.getPointerOperand(), value->getType(), spots))
    return std::nullopt;
  if (const auto* constant = dyn_cast<Constant>(value))
    return constant->isNullValue() ? std::optional(BulkStore()) : std::nullopt;
  LoadInst* load = FirstLoadOf(value);
  if (load == nullptr || load->getType() != value->getType() ||
      load->getPointerAddressSpace() != 0 ||
      !IsRawAccess(load->getPointerOperand(), load->getType(), spots))
    return std::nullopt;
  return BulkStore{load, MayBeOverwritten(*load, store)};
}

}  // namespace

void FindBulkStores(Function& function, Spots& spots, BulkStores& found) {
  std::optional<CycleInfo> loops;
  DenseMap<const Cycle*, bool> is_blind;
  for (Instruction& instruction : instructions(function)) {
    auto* store = dyn_cast<StoreInst>(&instruction);
    const std::optional<BulkStore> bulk =
        store != nullptr ? AsBulkStore(*store, spots) : std::nullopt;
    if (!bulk) continue;
    if (!loops) loops.emplace().compute(function);
    const Cycle* loop = loops->getCycle(store->getParent());
    if (loop == nullptr) continue;
    const auto [verdict, added] = is_blind.try_emplace(loop);
    if (added) verdict->second = MovesBlindly(*loop, spots);
    if (verdict->second) found[store] = *bulk;
  }
}

}  // namespace bastion
