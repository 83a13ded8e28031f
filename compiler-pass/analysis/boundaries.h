// Plans what happens where escaped memory changes hands: between a pool and its callers, and
// between the module and other code.
#pragma once

#include "compiler-pass/analysis/classes.h"
#include "compiler-pass/analysis/plan.h"

namespace bastion {

void PlanBoundaries(llvm::Module& module, CallGraph& calls, PointsTo& points_to, Writes& writes,
                    const Classes& classes, const RequestPath& request_path, Plan& plan);

}  // namespace bastion
