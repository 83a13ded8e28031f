// Plans what each write does to entries: nothing, an update in its place, or a barrier.
#pragma once

#include "compiler-pass/analysis/classes.h"
#include "compiler-pass/analysis/plan.h"

namespace bastion {

struct UpdateContext {
  CallGraph& calls;
  PointsTo& points_to;
  const Writes& writes;
  const RequestPath& request_path;
  const Slice& slice;
  const Classes& classes;
  const llvm::DenseSet<CellId>& checked;  // The cells that some check may read.
};

void PlanUpdates(const UpdateContext& context, Plan& plan);

// Whether the module may copy a stack, as some coroutines do when they switch.
bool MayCopyStacks(llvm::Module& module, PointsTo& points_to, const Writes& writes);

}  // namespace bastion
