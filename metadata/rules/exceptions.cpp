#include "metadata/rules/exceptions.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace bastion::rules {
namespace {

bool Covers(const Rule& rule, const Fault& fault) {
  if (!rule.on_violation) return false;
  if (rule.is_narrow()) {
    return std::ranges::count(rule.contexts, fault.context) != 0 ||
           (fault.context == "arguments" &&
            std::ranges::count(rule.arguments, fault.argument) != 0);
  }
  // A stack that has failed its own checks chooses a penalty only where the operator has said so.
  return !rule.reads_stack() || fault.context == "arguments" ||
         rule.on_violation->kind == Action::Kind::kKill;
}

}  // namespace

Action ActionFor(std::span<const Rule* const> applicable, const Fault& fault) {
  const auto rank = [](const Rule* rule) {
    return std::tuple(rule->is_narrow(), rule->on_violation->kind);
  };
  const Rule* chosen = nullptr;
  for (const Rule* rule : applicable) {
    if (Covers(*rule, fault) && (chosen == nullptr || rank(rule) > rank(chosen))) chosen = rule;
  }
  return chosen != nullptr ? *chosen->on_violation : Action();
}

std::string ExceptionFor(const FaultPlace& place, const Fault& fault) {
  if (std::ranges::count(kContextNames, fault.context) == 0) return {};
  std::string text = "[[rule]]\n";
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) text += fmt::format("{} = {}\n", key, Quoted(value));
  };
  add("program", place.program);
  add("call", SyscallName(place.call));
  add("function", place.function);
  add("site", place.site);
  if (place.is_in_library) text += "optional = true\n";
  fault.argument.empty() ? add("context", fault.context) : add("argument", fault.argument);
  add("on_violation", "log");
  return text;
}

}  // namespace bastion::rules
