// The figures that `bastion-policy stats` gives.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>

#include "metadata/flow_report.h"
#include "metadata/tool/sites.h"

namespace bastion::tool {

inline constexpr std::array<std::string_view, 4> kGradeNames{"constant", "tracked", "input",
                                                             "unchecked"};

inline std::string_view NameOf(facts::Grade grade) {
  return kGradeNames[static_cast<size_t>(grade)];
}

struct GradeCounts {
  std::array<size_t, kGradeNames.size()> counts{};

  size_t total() const;
  double checked_share() const;  // Of those not unchecked; 1 if there are none at all.
};

struct ArgumentCounts {
  size_t sites = 0;
  // The pass did not bind these, so all of their arguments count as unchecked.
  size_t unbound_sites = 0;
  GradeCounts overall;
  std::map<std::string_view, GradeCounts> levels;
};

struct Row {
  std::string_view key;
  std::string_view label;
  size_t count;
};

struct Statistics {
  std::vector<Row> instrumentation;  // The paper's Table 5.
  std::vector<Row> graph;
  std::vector<Row> coverage;  // Table 3 of the paper on authenticated system calls.
  ArgumentCounts default_set;
  ArgumentCounts files_set;
  // These two take seconds, so Measure leaves them empty.
  std::vector<FlowFigure> flow;
  std::vector<FlowFigure> origins;
};

Statistics Measure(const ProgramGraph& graph, std::span<const SensitiveSite> sites);

}  // namespace bastion::tool
