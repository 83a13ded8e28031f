// Loops that do the work of memcpy or memset by hand, or exchange two ranges. Like those functions,
// they may write any struct without naming it.
#pragma once

#include "compiler-pass/fields/spots.h"

namespace bastion {

struct BulkStore {
  llvm::LoadInst* source = nullptr;  // Null if it stores zeros.
  bool is_held = false;  // The source may be overwritten between the load and the store.
};
using BulkStores = llvm::DenseMap<const llvm::StoreInst*, BulkStore>;

// Such a loop calls nothing, and does not look at what it moves, as one over a string would.
void FindBulkStores(llvm::Function& function, Spots& spots, BulkStores& found);

}  // namespace bastion
