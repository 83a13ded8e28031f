// Which tracked memory a plugin could reach, and through which of the program's exports. The
// monitor compares that with the code of a plugin that does not keep entries up to date.
#pragma once

#include "compiler-pass/analysis/classes.h"
#include "generated/source_facts_generated.h"

namespace bastion {

// Fills in the exports and the exposed memory of `facts`.
void DescribeExposure(llvm::Module& module, CallGraph& calls, PointsTo& points_to,
                      const Slice& slice, const Classes& classes, facts::SourceFactsT& facts);

}  // namespace bastion
