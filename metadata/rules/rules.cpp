#include "metadata/rules/rules.h"

#include <algorithm>
#include <cstring>

namespace bastion::rules {
namespace {

std::string Clause(std::string_view lead, const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? std::string(lead) : " or ") + name;
  return text;
}

}  // namespace

std::string Action::Name() const {
  if (kind == Kind::kFail) return strerrorname_np(error);
  return kind == Kind::kKill ? "kill" : "log";
}

bool Rule::IsFor(std::string_view program) const {
  return programs.empty() || std::ranges::count(programs, program) != 0;
}

std::string Rule::Text() const {
  std::string text = family->name + Clause(" of ", programs) + Clause(" in ", functions) +
                     Clause(" within ", within) + Clause(" except within ", except);
  const auto add = [&](std::string_view lead, const Condition& condition) {
    text += std::string(lead) + std::string(condition.parameter.name) + " is " + condition.text;
  };
  for (const Condition& condition : when) add(" when ", condition);
  for (const Condition& condition : conditions) add("; ", condition);
  if (deny) text += "; denied";
  if (min_grade) text += std::string("; graded at least ") + facts::EnumNameGrade(*min_grade);
  if (demands_something()) text += "; if broken, " + action.Name();
  return on_violation ? text + "; on a violation, " + on_violation->Name() : text;
}

}  // namespace bastion::rules
