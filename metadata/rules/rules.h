// The operator's rules: what a call must look like, beyond what the analysis could fix. They are
// the meta-policies and templates of the paper on authenticated system calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "generated/source_facts_generated.h"
#include "metadata/rules/families.h"
#include "metadata/rules/patterns.h"

namespace bastion::rules {

inline constexpr int kRulesVersion = 1;

struct Action {
  enum class Kind : uint8_t { kLog, kFail, kKill };  // The strictest last.

  Kind kind = Kind::kKill;
  int error = 0;

  std::string Name() const;  // As a rule spells it.
};

// A descriptor that one of these functions got from open, socket or accept.
struct DescriptorTest {
  std::vector<std::string> functions;
};

struct Condition {
  Parameter parameter;
  std::variant<NumberTest, PathTest, TextTest, AddressTest, DescriptorTest> test;
  std::string text;  // For messages.
};

struct Rule {
  uint32_t line = 0;
  const Family* family = nullptr;

  // The calls that it applies to. An empty list selects all.
  std::vector<std::string> programs;
  std::vector<std::string> functions;
  std::vector<std::string> within;
  std::vector<std::string> except;
  std::vector<Condition> when;
  bool optional = false;  // The functions need not exist at launch.

  // What it asks of them.
  std::vector<Condition> conditions;
  bool deny = false;
  std::optional<facts::Grade> min_grade;

  Action action;                       // If the rule is broken.
  std::optional<Action> on_violation;  // If a context is.

  bool demands_something() const { return deny || min_grade || !conditions.empty(); }
  bool names_functions() const { return !functions.empty() || !within.empty() || !except.empty(); }
  bool IsFor(std::string_view program) const;
  std::string Text() const;  // One line that says it all.
};

struct RuleSet {
  // Throws Error, whose message starts with the file and the line.
  static RuleSet Read(const std::string& path);

  std::string Where(const Rule& rule) const { return path + ":" + std::to_string(rule.line); }

  std::string path;
  std::vector<Rule> rules;  // Without those that have no effect, such as a template's blank ones.
  SyscallSet calls;         // All that must stop at the monitor for them.
  bool tracks_descriptors = false;
};

}  // namespace bastion::rules
