#include "monitor/rules/rule_check.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include "metadata/base/error.h"
#include "metadata/format/facts.h"
#include "metadata/syscalls/value_names.h"
#include "monitor/rules/descriptor_sources.h"
#include "monitor/rules/equivalent_calls.h"
#include "monitor/rules/rule_arguments.h"
#include "monitor/rules/rule_book.h"
#include "monitor/rules/site_grades.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

using rules::Action;
using rules::Condition;
using rules::Rule;

constexpr std::string_view kRulesContext = "rules";

// The calls with which the runtime manages the shadow table are exempt from rules.
bool IsRuntimeCall(const Stack& stack) {
  const Frame& frame = stack.frames.front();
  return frame.is_compiled() && TextOf(frame.place->facts->symbol()).starts_with("__bastion_");
}

std::optional<Penalty> PenaltyOf(Action action) {
  if (action.kind == Action::Kind::kKill) return std::nullopt;
  return Penalty{action.Name(), action.kind == Action::Kind::kFail ? action.error : 0};
}

class RuleCheck {
 public:
  explicit RuleCheck(const RuledCall& ruled)
      : ruled_(ruled),
        book_(ruled.book),
        call_(ruled.call),
        rules_(book_.Applicable(ruled.task, call_, ruled.stack, ruled.memory)),
        arguments_(ruled) {}

  CallAction Run() {
    if (HidesItsArguments()) return {.result = -ENOSYS};
    // The strictest first, so that the first to stop the call decides how.
    std::ranges::sort(rules_, [](const Rule* a, const Rule* b) {
      return a->action.kind != b->action.kind ? a->action.kind > b->action.kind : a < b;
    });
    std::vector<Finding> findings;
    for (const Rule* rule : rules_) {
      Verdict verdict = Test(*rule);
      if (verdict.passed()) continue;
      verdict.reason += " (" + book_.set().Where(*rule) + ")";
      findings.push_back(
          {kRulesContext, verdict, verdict.violated() ? PenaltyOf(rule->action) : std::nullopt});
      if (ruled_.enforcer.Blocks(findings.back())) return {.findings = findings};
    }
    pins_ |= MemoryChoseTheRules();
    CallAction action = pins_ ? arguments_.HandOver(path_tests_) : CallAction();
    if (!arguments_.open_race().empty())
      findings.push_back({kRulesContext, Verdict::Unverified(arguments_.open_race())});
    action.findings = std::move(findings);
    if (book_.set().tracks_descriptors && rules::MakesDescriptor(call_.number)) Track(action);
    return action;
  }

 private:
  bool HidesItsArguments() const {
    return std::ranges::any_of(rules_, [&](const Rule* rule) {
      return rule->family->HidesArguments(call_.number) && rule->demands_something() &&
             !(rule->conditions.empty() && rule->when.empty());
    });
  }

  // Whether another thread could make a rule apply, after the check, by changing memory.
  bool MemoryChoseTheRules() const {
    return ruled_.readable && std::ranges::any_of(book_.set().rules, [&](const Rule& rule) {
             return EffectDependsOnMemory(*rule.family, call_.number);
           });
  }

  Verdict Test(const Rule& rule) {
    if (rule.deny) return Verdict::Violation("a rule denies it");
    const bool binds = rule.action.kind != Action::Kind::kLog && !ruled_.enforcer.audits();
    Verdict unverified;
    for (const Condition& condition : rule.conditions) {
      try {
        if (const auto offender = Offender(condition)) return Broken(condition, *offender);
      } catch (const Error& error) {
        unverified = Verdict::Unverified(error.what());
        continue;
      }
      pins_ |= binds && HasPointee(condition.parameter.shape);
      const auto* path = std::get_if<rules::PathTest>(&condition.test);
      if (binds && path != nullptr) path_tests_.push_back(path);
    }
    Verdict graded = rule.min_grade ? CheckGrades(ruled_, *rule.min_grade, Slots()) : Verdict();
    return graded.passed() ? unverified : graded;
  }

  // The arguments that the operator has filled in. Those need no grade.
  std::vector<std::string_view> Slots() const {
    std::vector<std::string_view> slots;
    for (const Rule* rule : rules_) {
      for (const Condition& condition : rule->conditions) slots.push_back(condition.parameter.name);
    }
    return slots;
  }

  Verdict Broken(const Condition& condition, const std::string& actual) const {
    const std::string_view name = condition.parameter.name;
    const unsigned position = rules::PositionOf(call_.number, condition.argument).value_or(0) + 1;
    Verdict verdict =
        Verdict::Violation(fmt::format("argument {} ({}) breaks a rule", position, name));
    verdict.argument = Mismatch{position, name, condition.text, actual,
                                condition.parameter.shape == Shape::kString};
    // A mode is in octal already, in the spelling of the rules file.
    if (std::holds_alternative<rules::NumberTest>(condition.test) && name != "mode") {
      verdict.argument->actual_symbolic =
          SymbolicValue(SyscallName(call_.number), name, rules::ParseNumber(actual)).value_or("");
    }
    return verdict;
  }

  // The value that fails the condition, as text. Nothing if it holds, or the call will fail anyway.
  std::optional<std::string> Offender(const Condition& condition) {
    const Parameter& parameter = condition.parameter;
    if (const auto* test = std::get_if<rules::PathTest>(&condition.test)) {
      const ResolvedPath* path = arguments_.Path();
      if (path != nullptr && !test->Admits(path->name)) {
        return path->name.empty() ? "(a file whose path the kernel does not give)" : path->name;
      }
    } else if (const auto* test = std::get_if<rules::AddressTest>(&condition.test)) {
      for (const rules::Endpoint& endpoint : arguments_.Addresses()) {
        if (!test->Admits(endpoint)) return endpoint.Text();
      }
    } else if (const auto* test = std::get_if<rules::TextTest>(&condition.test)) {
      for (const std::string& text : arguments_.StringsOf(parameter.name)) {
        if (!test->Admits(text)) return text;
      }
    } else if (const auto* test = std::get_if<rules::DescriptorTest>(&condition.test)) {
      const std::vector<uint64_t> fd = arguments_.NumbersOf(condition);
      if (!fd.empty()) return WrongSource(*test, static_cast<int>(fd.front()));
    } else {
      for (const uint64_t value : arguments_.NumbersOf(condition)) {
        const int64_t shown = parameter.shape == Shape::kWord ? value : static_cast<int32_t>(value);
        if (!condition.AdmitsNumber(value)) return rules::ShowNumber(parameter.name, shown);
      }
    }
    return std::nullopt;
  }

  // Describes a descriptor that fails the test. mmap's -1 and AT_FDCWD are not descriptors, and
  // pass.
  std::optional<std::string> WrongSource(const rules::DescriptorTest& test, int fd) const {
    const auto source = fd < 0 ? std::nullopt : SourceOfDescriptor(ruled_.task, ruled_.window, fd);
    if (!source || std::ranges::find_first_of(*source, test.functions) != source->end()) return {};
    return std::to_string(fd) + ", from " + (source->empty() ? "elsewhere" : source->front());
  }

  void Track(CallAction& action) {
    action.on_success =
        [&task = ruled_.task, first = std::move(action.on_success),
         functions = book_.CallersOf(ruled_.task, ruled_.stack).innermost](uint64_t result) {
          if (first) first(result);
          RecordDescriptor(task, static_cast<int>(result), functions);
        };
  }

  const RuledCall& ruled_;
  RuleBook& book_;
  const Syscall& call_;
  std::vector<const Rule*> rules_;
  RuledArguments arguments_;
  bool pins_ = false;  // Something that was tested is in memory, so the kernel must get a copy.
  std::vector<const rules::PathTest*> path_tests_;
};

}  // namespace

bool RulesConcern(const RuleBook& book, int number) {
  return book.set().calls[number] || number == SYS_clone || number == SYS_clone3 ||
         RunsProgram(number);
}

CallAction ApplyRules(const RuledCall& ruled) {
  const int number = ruled.call.number;
  if (IsRuntimeCall(ruled.stack)) return {};
  if (number == SYS_clone || number == SYS_clone3) {
    ruled.book.NoteSpawn(ruled.task, ruled.call, ruled.stack, ruled.memory);
  }
  ruled.task.process->rules.execs.erase(ruled.task.tracee.tid());
  return RuleCheck(ruled).Run();
}

std::optional<Penalty> PenaltyFor(RuleBook& book, const Task& task, const Syscall& call,
                                  const Stack& stack, Memory& memory, const rules::Fault& fault) {
  return PenaltyOf(rules::ActionFor(book.Applicable(task, call, stack, memory), fault));
}

bool ConfirmExec(Enforcer& enforcer, RuleBook& book, Task& task) {
  const UniqueFd file = OpenTaskEntry(task.tracee, nullptr, "exe", O_PATH);
  book.NoteExec(task, PathOf(file.get()));
  const std::map<pid_t, NameCheck> execs = std::exchange(task.process->rules.execs, {});
  if (execs.empty()) return true;
  const auto found = execs.find(static_cast<pid_t>(task.tracee.EventMessage()));
  if (found == execs.end()) return true;
  const std::string name = NameForRules(file.get(), task.process->pid);
  if (file && found->second(name)) return true;
  return !enforcer.Enforce(
      task, "execve",
      {kRulesContext, file ? Verdict::Violation("its path was switched to " + name)
                           : Verdict::Unverified("the monitor may not see what was started")},
      nullptr);
}

}  // namespace bastion::monitor
