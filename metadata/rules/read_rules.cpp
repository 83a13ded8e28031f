// Reads a rules file. Whatever is not understood is an error, since a rule that a typing error has
// silently switched off would be worse than none.
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "metadata/base/whole_file.h"
#include "metadata/rules/rules.h"
#include "metadata/rules/typing_errors.h"
#include "metadata/syscalls/wrappers.h"

namespace bastion::rules {
namespace {

constexpr int kLastErrno = EHWPOISON;

struct Mistake {
  uint32_t line;
  std::string cause;
};

[[noreturn]] void Refuse(const toml::node& node, std::string cause) {
  throw Mistake{node.source().begin.line, std::move(cause)};
}

[[noreturn]] void RefuseDecimalMode(const toml::node& node, const std::string& digits) {
  Refuse(node, "mode: " + digits + " is decimal; write 0o" + digits + " for octal");
}

// One value stands for a list of one.
std::vector<const toml::node*> ItemsOf(const toml::node& node, std::string_view key) {
  const toml::array* array = node.as_array();
  if (array == nullptr) return {&node};
  if (array->empty()) {
    Refuse(node, std::string(key) + " is an empty list; fill it in, remove it, or use deny = true");
  }
  std::vector<const toml::node*> items;
  for (const toml::node& item : *array) items.push_back(&item);
  return items;
}

std::string WordOf(const toml::node& node, std::string_view key) {
  const auto* text = node.as_string();
  if (text == nullptr) Refuse(node, std::string(key) + " takes text in quotes");
  std::string word = Trim(text->get());
  if (word.empty() || word.find('\0') != std::string::npos) {
    Refuse(node, std::string(key) + " has a value that is empty or holds a NUL");
  }
  return word;
}

std::vector<std::string> WordsOf(const toml::node& node, std::string_view key) {
  std::vector<std::string> words;
  for (const toml::node* item : ItemsOf(node, key)) words.push_back(WordOf(*item, key));
  return words;
}

// A relative path is taken from the working folder, as one on the command line is.
std::vector<ProgramName> ProgramsOf(const toml::node& node, std::string_view key) {
  std::vector<ProgramName> programs;
  for (const std::string& word : WordsOf(node, key)) {
    const bool is_path = word.find('/') != std::string::npos;
    programs.push_back({is_path ? std::filesystem::absolute(word).string() : word});
  }
  return programs;
}

// Each is put in the form that FunctionsAround gives: no leading zeros, and hex digits in lower
// case.
std::vector<std::string> SitesOf(const toml::node& node) {
  std::vector<std::string> sites = WordsOf(node, "site");
  for (std::string& site : sites) {
    const size_t colon = site.rfind(':');
    const bool is_address = colon == std::string::npos;
    const std::string digits = is_address ? site : Trim(site.substr(colon + 1));
    char* end = nullptr;
    const uint64_t number = std::strtoull(digits.c_str(), &end, is_address ? 16 : 10);
    if (number == 0 || *end != '\0' || colon == 0 || (is_address && !site.starts_with("0x"))) {
      Refuse(node, "site is '" + site + R"(', but must be like "server.c:120" or "0x1a2b")");
    }
    site = is_address ? Hex(number) : Trim(site.substr(0, colon)) + ":" + std::to_string(number);
  }
  return sites;
}

std::vector<std::string> ContextsOf(const toml::node& node) {
  std::vector<std::string> contexts = WordsOf(node, "context");
  for (std::string& context : contexts) {
    context = LowerCase(context);
    if (std::ranges::count(kContextNames, context) != 0) continue;
    Refuse(node, "context is '" + context +
                     "', but must be call-type, control-flow, arguments, origin or flow");
  }
  return contexts;
}

// A changed argument of a wrapper is reported at whichever sensitive call the wrapper makes first,
// so the name need not be one of the rule's call.
std::vector<std::string> ArgumentsOf(const toml::node& node, const Family& family) {
  std::set<std::string_view> known{"arg", "argument"};  // Those of execl and syscall.
  for (const Parameter& parameter : ParametersOf(family.named_call)) known.insert(parameter.name);
  for (const Wrapper& wrapper : Wrappers()) {
    for (const Parameter& parameter : wrapper.parameters) known.insert(parameter.name);
  }
  std::vector<std::string> arguments = WordsOf(node, "argument");
  for (const std::string& argument : arguments) {
    if (known.contains(argument)) continue;
    Refuse(node, "no call has an argument '" + argument + "'; give the name that the report shows");
  }
  return arguments;
}

bool FlagOf(const toml::node& node, std::string_view key) {
  if (!node.is_boolean()) Refuse(node, std::string(key) + " takes true or false, without quotes");
  return node.as_boolean()->get();
}

Action ActionOf(const toml::node& node, std::string_view key) {
  const std::string word = LowerCase(WordOf(node, key));
  if (word == "kill") return {Action::Kind::kKill};
  if (word == "log") return {Action::Kind::kLog};
  for (int error = 1; error <= kLastErrno; ++error) {
    const char* name = strerrorname_np(error);
    if (name != nullptr && LowerCase(name) == word) return {Action::Kind::kFail, error};
  }
  Refuse(node, std::string(key) + " is '" + WordOf(node, key) +
                   "', but must be kill, log, or an error's name such as EACCES");
}

facts::Grade GradeNamed(const toml::node& node) {
  const std::string word = LowerCase(WordOf(node, "min_grade"));
  for (const facts::Grade grade : facts::EnumValuesGrade()) {
    if (LowerCase(facts::EnumNameGrade(grade)) == word) return grade;
  }
  Refuse(node,
         "min_grade is '" + word + "', but must be constant, tracked, input, partial or unchecked");
}

class ConditionReader {
 public:
  ConditionReader(const Family& family, const Parameter& parameter, const toml::node& node)
      : key_(parameter.name),
        node_(node),
        condition_{parameter, family.CommonName(parameter.name)} {}

  Condition Read() && {
    const Shape shape = condition_.parameter.shape;
    if (shape == Shape::kString) {
      condition_.test = Patterns<PathTest>();
    } else if (shape == Shape::kStringVector) {
      condition_.test = Patterns<TextTest>();
    } else if (shape == Shape::kSocketAddress) {
      condition_.test = Patterns<AddressTest>();
    } else if (!node_.is_table()) {
      NumberTest test;
      AddNumbers(node_, test);
      condition_.test = std::move(test);
    } else if (node_.as_table()->contains("from")) {
      condition_.test = Descriptor(*node_.as_table());
    } else {
      condition_.test = Bits(*node_.as_table());
    }
    return std::move(condition_);
  }

 private:
  void Note(const std::string& text, const char* joint) {
    condition_.text += (condition_.text.empty() ? "" : joint) + text;
  }

  template <typename Step>
  void At(const toml::node& node, Step step) try {
    step();
  } catch (const Error& error) {
    Refuse(node, key_ + ": " + error.what());
  }

  template <typename Test>
  Test Patterns() {
    Test test;
    for (const toml::node* item : ItemsOf(node_, key_)) {
      const std::string pattern = WordOf(*item, key_);
      At(*item, [&] { test.Add(pattern); });
      Note(pattern, " or ");
    }
    return test;
  }

  std::string NumberText(const toml::node& node) const {
    if (node.is_string()) return WordOf(node, key_);
    const auto* number = node.as_integer();
    if (number == nullptr) Refuse(node, key_ + " takes whole numbers, or names in quotes");
    const std::string digits = std::to_string(number->get());
    if (key_ == "mode" && number->get() > 7 && number->flags() == toml::value_flags::none) {
      RefuseDecimalMode(node, digits);
    }
    return digits;
  }

  void AddNumbers(const toml::node& node, NumberTest& test) {
    for (const toml::node* item : ItemsOf(node, key_)) {
      const std::string text = NumberText(*item);
      At(*item, [&] { test.Add(text); });
      const auto fits = [](uint64_t n) { return n + (uint64_t{1} << 31) < uint64_t{3} << 31; };
      if (condition_.parameter.shape == Shape::kInt &&
          !(fits(test.spans.back().low) && fits(test.spans.back().high))) {
        Refuse(*item, key_ + ": " + text + " does not fit in its 32 bits");
      }
      if (key_ == "mode" && item->is_string() && text[0] > '0' && text[0] <= '9') {
        RefuseDecimalMode(*item, text);
      }
      Note(item->is_integer() ? ShowNumber(key_, test.spans.back().low) : text, " or ");
    }
  }

  NumberTest Bits(const toml::table& table) {
    if (table.empty()) Refuse(table, key_ + " is empty; it takes with, without or from");
    NumberTest test;
    for (const auto& [name, value] : table) {
      if (name != "with" && name != "without") {
        Refuse(value, key_ + " has the unknown key '" + std::string(name.str()) +
                          "'; it takes with, without or from");
      }
      const std::string text = NumberText(value);
      uint64_t& bits = name == "with" ? test.with : test.without;
      At(value, [&] { bits = ParseNumber(text); });
      if (bits == 0) Refuse(value, key_ + ": " + text + " is zero, and so has no bit to test");
      const std::string shown = value.is_integer() ? ShowNumber(key_, bits) : text;
      Note(fmt::format("a value {} {}", name.str(), shown), " and ");
    }
    return test;
  }

  DescriptorTest Descriptor(const toml::table& table) {
    if (!key_.ends_with("fd")) Refuse(table, key_ + " is not a descriptor, so it cannot have from");
    if (table.size() != 1) Refuse(table, key_ + ": from goes with no other key");
    DescriptorTest test{WordsOf(*table.get("from"), "from")};
    condition_.text = "a descriptor from " + Join(test.functions, " or a descriptor from ");
    return test;
  }

  std::string key_;
  const toml::node& node_;
  Condition condition_;
};

Condition ReadCondition(const Family& family, std::string_view key, const toml::node& node) {
  if (const Parameter* parameter = family.Find(key)) {
    return ConditionReader(family, *parameter, node).Read();
  }
  std::vector<std::string> names;
  names.reserve(family.parameters.size());
  for (const Parameter& each : family.parameters) names.emplace_back(each.name);
  Refuse(node, fmt::format(
                   "'{}' is neither a key of a rule nor an argument of {}, whose arguments are {}",
                   key, family.name, Join(names, ", ")));
}

std::vector<Condition> ReadWhen(const Family& family, const toml::node& node) {
  if (!node.is_table()) Refuse(node, R"(when takes a table, as in when.flags.with = "O_CREAT")");
  std::vector<Condition> tests;
  for (const auto& [key, value] : *node.as_table()) {
    const Condition& test = tests.emplace_back(ReadCondition(family, key.str(), value));
    if (!std::holds_alternative<NumberTest>(test.test) || HasPointee(test.parameter.shape)) {
      Refuse(value, "when can test only numbers");
    }
  }
  return tests;
}

Rule ReadRule(const toml::table& table, const Family& family) {
  Rule rule{.line = table.source().begin.line, .family = &family};
  for (const auto& [name, value] : table) {
    const std::string_view key = name.str();
    if (key == "program") {
      rule.programs = ProgramsOf(value, key);
    } else if (key == "function") {
      rule.functions = WordsOf(value, key);
    } else if (key == "site") {
      rule.sites = SitesOf(value);
    } else if (key == "context") {
      rule.contexts = ContextsOf(value);
    } else if (key == "argument") {
      rule.arguments = ArgumentsOf(value, family);
    } else if (key == "within") {
      rule.within = WordsOf(value, key);
    } else if (key == "except") {
      rule.except = WordsOf(value, key);
    } else if (key == "when") {
      rule.when = ReadWhen(family, value);
    } else if (key == "optional") {
      rule.optional = FlagOf(value, key);
    } else if (key == "deny") {
      rule.deny = FlagOf(value, key);
    } else if (key == "min_grade") {
      rule.min_grade = GradeNamed(value);
    } else if (key == "action") {
      rule.action = ActionOf(value, key);
    } else if (key == "on_violation") {
      rule.on_violation = ActionOf(value, key);
    } else if (key == "leave_alone") {
      Refuse(value, "leave_alone is no part of a rule; move it above the first [[rule]]");
    } else if (key != "call") {
      rule.conditions.push_back(ReadCondition(family, key, value));
    }
  }
  if (table.contains("action") && !rule.demands_something()) {
    Refuse(*table.get("action"),
           "action is for a call that breaks this rule, but it asks nothing; give an argument or "
           "deny = true, or use on_violation for what the contexts find");
  }
  if (rule.is_narrow() && !rule.on_violation) {
    Refuse(table, R"(context and argument say what on_violation is for; add on_violation = "log")");
  }
  if (!rule.contexts.empty() && !rule.arguments.empty()) {
    Refuse(*table.get("context"), "a rule relaxes a context or an argument, not both; remove one");
  }
  if (rule.min_grade && FindSensitiveCall(family.name) == nullptr) {
    Refuse(*table.get("min_grade"), "the arguments of " + family.name + " are not graded");
  }
  return rule;
}

[[noreturn]] void RefuseCall(const toml::node& node, const std::string& name) {
  std::string cause = "'" + name + "' is not an x86-64 system call";
  if (name.find_first_of(",; ") != std::string::npos) {
    cause += R"(; write several as a list: ["open", "chmod"])";
  } else if (std::ranges::any_of(name, [](unsigned char byte) { return byte > 0x7f; })) {
    cause += "; it has characters that are not ASCII";
  }
  Refuse(node, cause);
}

void AddCallsOf(const Rule& rule, RuleSet& set) {
  set.calls |= rule.family->calls;
  for (const auto& [number, trigger] : rule.family->triggers) {
    if (trigger != Trigger::kFastOpen) set.sensitive.set(number);
  }
  set.tracks_descriptors |= std::ranges::any_of(rule.conditions, [](const Condition& each) {
    return std::holds_alternative<DescriptorTest>(each.test);
  });
}

void AddRules(const toml::table& table, size_t index, RuleSet& set) {
  const toml::node* calls = table.get("call");
  if (calls == nullptr) Refuse(table, R"(the rule names no call; add, say, call = "execve")");
  std::set<std::string> families;
  for (const toml::node* item : ItemsOf(*calls, "call")) {
    const std::string name = LowerCase(WordOf(*item, "call"));
    const std::optional<int> number = SyscallNumber(name);
    if (!number) RefuseCall(*item, name);
    Rule rule = ReadRule(table, FamilyOf(*number));
    rule.table = index;
    if (!families.insert(rule.family->name).second) continue;
    if (!rule.demands_something() && !rule.on_violation) continue;
    if (rule.demands_something()) AddCallsOf(rule, set);
    set.rules.push_back(std::move(rule));
  }
}

std::string_view LineAt(const std::vector<std::string>& lines, uint32_t number) {
  return number - 1 < lines.size() ? std::string_view(lines[number - 1]) : "";
}

void RefuseSlips(const toml::node& node, const std::vector<std::string>& lines) {
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table) {
      const std::string slip = SlipInKey(key.str());
      if (!slip.empty()) throw Mistake{key.source().begin.line, slip};
      RefuseSlips(value, lines);
    }
  } else if (const toml::array* array = node.as_array()) {
    for (const toml::node& item : *array) RefuseSlips(item, lines);
  } else if (const auto* text = node.as_string()) {
    const std::string slip = SlipInString(text->get(), LineAt(lines, node.source().begin.line));
    if (!slip.empty()) Refuse(node, slip);
  }
}

void ReadDocument(const toml::table& document, RuleSet& set) {
  // An empty file is more likely a copy that failed than a wish for no rules.
  if (document.empty()) throw Mistake{1, "the file is empty; one with no rules needs version = 1"};
  const toml::node* version = document.get("version");
  if (version != nullptr && version->value_exact<int64_t>() != kRulesVersion) {
    Refuse(*version,
           fmt::format("this program reads only version = {}, without quotes", kRulesVersion));
  }
  for (const auto& [key, value] : document) {
    if (key == "version") continue;
    if (key == "leave_alone") {
      set.leave_alone = ProgramsOf(value, key);
      if (std::ranges::all_of(set.leave_alone, &ProgramName::is_path)) continue;
      Refuse(value, "leave_alone takes paths, since anyone can give a file a name");
    }
    if (key != "rule" || !value.is_array_of_tables()) {
      Refuse(value, "'" + std::string(key.str()) +
                        "' does not belong here; each rule starts with a line [[rule]]");
    }
    const toml::array& tables = *value.as_array();
    for (size_t i = 0; i < tables.size(); ++i) AddRules(*tables[i].as_table(), i, set);
  }
  for (int number = 0; set.tracks_descriptors && number < kSyscallLimit; ++number) {
    if (MakesDescriptor(number)) set.sensitive.set(number);
  }
  set.calls |= set.sensitive;
  set.ResolvePrograms();
}

}  // namespace

RuleSet RuleSet::Read(const std::string& path) {
  return Parse(ReadText(path, kMaxRulesFile), path);
}

RuleSet RuleSet::Parse(std::string_view text, const std::string& path) {
  const std::vector<std::string> lines = Split(text, '\n');
  const auto at = [&](uint32_t line, std::string_view cause) {
    return Error(ErrorKind::kDamaged, fmt::format("{}:{}: {}", path, line, cause));
  };
  try {
    RuleSet set{path};
    const toml::table document = toml::parse(text);
    RefuseSlips(document, lines);
    ReadDocument(document, set);
    return set;
  } catch (const toml::parse_error& error) {
    const uint32_t line = error.source().begin.line;
    const std::string slip = SlipInLine(LineAt(lines, line));
    throw at(line, slip.empty() ? error.description() : slip);
  } catch (const Mistake& mistake) {
    throw at(mistake.line, mistake.cause);
  }
}

}  // namespace bastion::rules
