// The argument analysis, from a module to a plan. It changes no code.
#pragma once

#include "compiler-pass/analysis/plan.h"

namespace bastion {

// The plan points into what this owns.
class Analysis {
 public:
  Analysis(llvm::Module& module, World world);

  // Adds what the monitor needs to know of lookups and plugins to `facts`.
  Plan MakePlan(bool tracks_files, facts::SourceFactsT& facts);

  CallGraph& calls() { return calls_; }
  PointsTo& points_to() { return points_to_; }

 private:
  llvm::Module& module_;
  CallGraph calls_;
  PointsTo points_to_;
  std::optional<Writes> writes_;
};

}  // namespace bastion
