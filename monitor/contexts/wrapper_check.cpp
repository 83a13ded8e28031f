#include "monitor/contexts/wrapper_check.h"

#include <sys/syscall.h>

#include <algorithm>

#include "metadata/base/text.h"
#include "metadata/syscalls/value_names.h"
#include "monitor/contexts/damage.h"
#include "monitor/contexts/pointee.h"

namespace bastion::monitor {
namespace {

std::string ShowValue(Shape shape, uint64_t value) {
  constexpr uint64_t kLargestDecimal = UINT32_MAX;
  if (shape == Shape::kInt) return std::to_string(static_cast<int32_t>(value));
  return value <= kLargestDecimal && !HasPointee(shape) ? std::to_string(value) : Hex(value);
}

// One parameter of the wrapper, as it was passed.
struct Passed {
  const facts::Argument* facts;
  Parameter parameter;
  int position;                    // Among the system call's arguments, or kNowhere.
  std::optional<uint64_t> value;   // Nothing if neither the record nor a register shows it.
  std::optional<Pointee> pointee;  // Read only where it is needed.
};

class WrapperCheck {
 public:
  WrapperCheck(const Snapshot& snapshot, const WrapperCall& call)
      : snapshot_(snapshot),
        call_(call),
        pointees_(snapshot.layout, snapshot.shadow, tree(), call.lowered.classes) {}

  ArgumentsResult Run() {
    if (call_.use.arguments() == nullptr) return {};
    FindRoute();
    ListParameters();
    ArgumentsResult result;
    for (Passed& passed : passed_) result.faults.Add(CheckValue(passed));
    for (Passed& passed : passed_) result.faults.Add(CheckPointee(passed));
    CheckDamage(result.faults);
    result.exposed = pointees_.saw_writable();
    if (!call_.through_c_library) return result;
    if (RebuildsExecArguments()) {
      result.faults.Add(CheckExec(RequestedExec(), snapshot_.call, snapshot_.memory));
      result.exposed = true;
    } else if (kind() == WrapperKind::kSpawner || kind() == WrapperKind::kShell) {
      result.expected_exec = RequestedExec();
    }
    return result;
  }

 private:
  WrapperKind kind() const { return call_.wrapper.kind; }
  Tree tree() const { return call_.logging_module != nullptr ? Tree::kEntries : Tree::kBindings; }

  bool RebuildsExecArguments() const {
    return route_ != nullptr && (kind() == WrapperKind::kList || call_.wrapper.searches_path);
  }

  bool IsGraded(const facts::Evidence* evidence) const {
    if (evidence == nullptr || evidence->grade() == facts::Grade::Unchecked) return false;
    return !(evidence->closed_world() && call_.lowered.open_world);
  }

  void FindRoute() {
    if (!call_.through_c_library || kind() == WrapperKind::kRaw) return;
    for (const Route& route : call_.wrapper.routes) {
      if (route.call->number == snapshot_.call.number) route_ = &route;
    }
    if (route_ != nullptr && IsLibrarysOwnOpen()) route_ = nullptr;
  }

  // Beneath fopen, the C library may open files of its own: malloc's and iconv's settings.
  bool IsLibrarysOwnOpen() const {
    return snapshot_.call.number == SYS_openat && call_.wrapper.parameters.size() == 1 &&
           !snapshot_.origin().arguments[2].constants.empty();
  }

  int PositionOf(unsigned parameter, unsigned count) const {
    if (kind() == WrapperKind::kRaw) {
      const bool is_argument = parameter >= 1 && parameter <= snapshot_.call.arguments.size();
      return call_.through_c_library && is_argument ? static_cast<int>(parameter) - 1 : kNowhere;
    }
    if (route_ == nullptr) return kNowhere;
    const Shape shape = ParameterOf(call_.wrapper, nullptr, parameter, count).shape;
    if (kind() == WrapperKind::kList && shape == Shape::kStringVector) return 2;
    // A search makes new paths, and the fallback to the shell a new argv. CheckExec compares those.
    if (call_.wrapper.searches_path && parameter < 2) return kNowhere;
    return parameter < route_->positions.size() ? route_->positions[parameter] : kNowhere;
  }

  Parameter Describe(unsigned parameter, unsigned count) const {
    if (kind() != WrapperKind::kRaw) return ParameterOf(call_.wrapper, nullptr, parameter, count);
    const SensitiveCall* named = FindSensitiveCall(flatbuffers::GetStringView(call_.use.syscall()));
    if (named != nullptr || parameter == 0)
      return ParameterOf(call_.wrapper, named, parameter, count);
    // The number was computed. Of an int passed as a word, only the lower half means anything.
    const Parameter actual =
        ParameterOf(call_.wrapper, FindSensitiveCall(snapshot_.call.number), parameter, count);
    const bool is_whole = FindSensitiveCall(snapshot_.call.number) != nullptr &&
                          actual.shape != Shape::kInt && actual.shape != Shape::kData;
    return {actual.name, is_whole ? Shape::kWord : Shape::kInt};
  }

  void ListParameters() {
    unsigned count = 0;
    for (const facts::Argument* argument : *call_.use.arguments()) {
      count = std::max(count, argument->parameter() + 1U);
    }
    passed_.reserve(call_.use.arguments()->size());
    for (const facts::Argument* argument : *call_.use.arguments()) {
      const unsigned index = argument->parameter();
      passed_.push_back({argument, Describe(index, count), PositionOf(index, count)});
    }
  }

  // The value that the kernel has been given for the parameter, if any.
  std::optional<uint64_t> RegisterOf(const Passed& passed) const {
    if (passed.position != kNowhere) return snapshot_.call.arguments[passed.position];
    const bool is_number = kind() == WrapperKind::kRaw && passed.facts->parameter() == 0;
    const bool is_restart = snapshot_.call.number == SYS_restart_syscall;
    if (is_number && call_.through_c_library && !is_restart) return snapshot_.call.number;
    return std::nullopt;
  }

  static Verdict Changed(const Passed& passed, Mismatch mismatch) {
    mismatch.position =
        1 + (passed.position != kNowhere ? passed.position : passed.facts->parameter());
    mismatch.name = passed.parameter.name;
    return Verdict::Changed(std::move(mismatch));
  }

  Verdict Changed(const Passed& passed, std::span<const uint64_t> expected, uint64_t actual) const {
    const Shape shape = passed.parameter.shape;
    // Where a pointer to a string was swapped, the two strings say more than their addresses.
    if (shape == Shape::kString && expected.size() == 1) {
      const auto wanted = snapshot_.memory.GetString(ProcessAddress(expected[0]), kPageSize);
      const auto found = snapshot_.memory.GetString(ProcessAddress(actual), kPageSize);
      if (wanted && found && wanted != found)
        return Changed(passed, {0, {}, *wanted, *found, true});
    }
    const std::string_view call =
        CallBehind(call_.wrapper, FindSensitiveCall(snapshot_.call.number));
    return Changed(passed, ValueMismatch(call, passed.parameter, expected, actual));
  }

  Verdict Require(const Passed& passed, std::span<const uint64_t> expected, uint64_t actual) const {
    const Shape shape = passed.parameter.shape;
    const bool found = std::ranges::any_of(
        expected, [&](uint64_t each) { return Narrow(shape, each) == Narrow(shape, actual); });
    return found ? Verdict() : Changed(passed, expected, actual);
  }

  Verdict CheckValue(Passed& passed) {
    std::optional<ProcessAddress> place;
    if (call_.record) place = *call_.record + (passed.facts->parameter() * sizeof(shadow_slot));
    const auto slot = place ? snapshot_.shadow.ReadBinding<shadow_slot>(*place) : std::nullopt;
    const std::optional<uint64_t> in_register = RegisterOf(passed);
    passed.value = in_register || !slot ? in_register : slot->passed;
    if (!IsGraded(passed.facts->value())) return {};

    const auto* constants = passed.facts->constants();
    const bool is_constant = constants != nullptr && constants->size() != 0;
    if (snapshot_.compared != nullptr) {
      snapshot_.compared->push_back({passed.position, passed.parameter.shape != Shape::kInt,
                                     is_constant, slot ? place : std::nullopt});
    }
    if (is_constant) {
      if (!passed.value) return {};
      Verdict verdict = Require(passed, {constants->data(), constants->size()}, *passed.value);
      if (!verdict.passed() || !slot) return verdict;
      return Require(passed, {&slot->passed, 1}, *passed.value);
    }
    if (!slot) {
      return Verdict::Violation("the call of " + std::string(call_.wrapper.name) +
                                " did not bind " + std::string(passed.parameter.name));
    }
    if ((ClassesOf(passed.facts->value()) & call_.lowered.classes).any()) {
      return Require(passed, {&slot->passed, 1}, *passed.value);
    }
    Verdict verdict = Require(passed, {&slot->expected, 1}, slot->passed);
    return verdict.passed() ? Require(passed, {&slot->expected, 1}, *passed.value) : verdict;
  }

  const std::optional<Pointee>& PointeeOf(Passed& passed) {
    if (passed.pointee || passed.value.value_or(0) == 0) return passed.pointee;
    uint64_t length = 0;
    if (HasLength(passed.parameter.shape)) {
      const auto length_parameter =
          std::ranges::find(passed_, passed.parameter.length,
                            [](const Passed& each) { return each.facts->parameter(); });
      if (length_parameter == passed_.end() || !length_parameter->value) return passed.pointee;
      length = Narrow(length_parameter->parameter.shape, *length_parameter->value);
    }
    passed.pointee =
        ReadPointee(snapshot_.memory, passed.parameter, ProcessAddress(*passed.value), length);
    return passed.pointee;
  }

  Verdict CheckPointee(Passed& passed) {
    const facts::Argument& argument = *passed.facts;
    const Shape shape = passed.parameter.shape;
    if (!HasPointee(shape)) return {};
    if (!IsGraded(argument.pointee()) && !IsGraded(argument.elements())) return {};
    if (snapshot_.compared != nullptr) {
      snapshot_.compared->push_back({.position = passed.position, .pointee = tree()});
    }
    if (passed.value.value_or(0) == 0) return {};
    const std::optional<Pointee>& pointee = PointeeOf(passed);
    if (!pointee || pointee->oversized) {
      // The kernel will refuse this argument, provided that it gets the bytes that the monitor saw.
      pointees_.NoteWritable();
      return {};
    }
    if (IsGraded(argument.pointee())) {
      auto mismatch = pointees_.Compare(*pointee, shape, *argument.pointee(), argument.strings());
      if (mismatch) return Changed(passed, std::move(*mismatch));
    }
    if (!IsGraded(argument.elements())) return {};
    if (!IsGraded(argument.pointee())) pointees_.NoteWritable();
    for (const Pointee& element : pointee->elements) {
      auto mismatch = pointees_.Compare(element, Shape::kString, *argument.elements(), nullptr);
      if (mismatch) return Changed(passed, std::move(*mismatch));
    }
    return {};
  }

  ClassSet TrustedClassesOf(const Passed& passed) const {
    return ClassesOf(*passed.facts) & ~call_.lowered.classes;
  }

  Verdict Damaged(const Passed& passed, const shadow_damage& record) const {
    const std::optional<DamagedValue> value = ValueIn(record);
    if (!value) return Changed(passed, ShowDamagedBytes(record));
    const Shape shape = passed.parameter.shape;
    if (record.is_missing != 0) {
      Verdict verdict = Changed(passed, {}, value->found);
      verdict.argument->expected = kNoRecord;
      return verdict;
    }
    // The damaged value may be a pointer that leads to an int argument, and cannot be shown as that
    // int.
    if (shape == Shape::kInt && std::max(value->expected, value->found) > UINT32_MAX) {
      return Changed(passed, {0, {}, Hex(value->expected), Hex(value->found)});
    }
    return Changed(passed, {&value->expected, 1}, value->found);
  }

  // Whether the record's damaged value is the very one that is being passed.
  static bool PassesValueOf(const Passed& passed, const shadow_damage& record) {
    const std::optional<DamagedValue> value = ValueIn(record);
    const Shape shape = passed.parameter.shape;
    return value && passed.value && Narrow(shape, value->found) == Narrow(shape, *passed.value);
  }

  // Damage counts against every argument that depends on its class. One that is passing the damaged
  // value itself comes first, since it shows best what happened.
  void CheckDamage(Faults& faults) const {
    if (call_.logging_module == nullptr || !call_.stamp_shows_damage) return;
    const DamageLog log = DamageFoundBy(snapshot_, *call_.logging_module);
    Faults indirect;
    for (const Passed& passed : passed_) {
      const ClassSet classes = ClassesOf(*passed.facts);
      for (const shadow_damage& record : log.records) {
        if (!classes[record.shadow_class]) continue;
        if (call_.lowered.classes[record.shadow_class]) {
          snapshot_.shadow.NoteUnwatched();
        } else {
          (PassesValueOf(passed, record) ? faults : indirect).Add(Damaged(passed, record));
        }
      }
    }
    faults.Add(indirect);
    for (const Passed& passed : passed_) {
      if (log.is_complete || TrustedClassesOf(passed).none()) continue;
      faults.Add(Changed(passed,
                         {0, {}, "(undamaged memory)", "(more damage than the table can record)"}));
    }
  }

  std::optional<std::string> TextOf(Passed& passed) {
    const std::optional<Pointee>& pointee = PointeeOf(passed);
    if (pointee && !pointee->oversized) return pointee->text();
    return std::nullopt;
  }

  std::optional<Strings> StringsOf(Passed& passed) {
    const std::optional<Pointee>& pointee = PointeeOf(passed);
    if (!pointee || pointee->oversized) return std::nullopt;
    return pointee->texts();
  }

  // The strings of execl, up to the null pointer.
  std::optional<Strings> ListedStrings() {
    Strings strings;
    for (Passed& passed : passed_) {
      if (passed.facts->parameter() != strings.size() + 1) continue;
      if (passed.value == 0) return strings;
      std::optional<std::string> text = TextOf(passed);
      if (!text) break;
      strings.push_back(std::move(*text));
    }
    return std::nullopt;
  }

  ExpectedExec RequestedExec() {
    ExpectedExec exec{.searches_path = call_.wrapper.searches_path};
    for (Passed& passed : passed_) {
      const std::string_view name = passed.parameter.name;
      if (name == "command") exec.shell_command = TextOf(passed);
      if (name == "path") exec.path = TextOf(passed);
      if (name == "argv") exec.argv = StringsOf(passed);
      // An environment that is not graded may be one that another thread is changing.
      if (name == "envp" && IsGraded(passed.facts->elements())) exec.envp = StringsOf(passed);
    }
    if (kind() == WrapperKind::kList) exec.argv = ListedStrings();
    return exec;
  }

  const Snapshot& snapshot_;
  const WrapperCall& call_;
  PointeeCheck pointees_;
  const Route* route_ = nullptr;
  std::vector<Passed> passed_;
};

}  // namespace

Mismatch ValueMismatch(std::string_view call, const Parameter& parameter,
                       std::span<const uint64_t> expected, uint64_t actual) {
  const auto symbolic = [&](uint64_t value) {
    return SymbolicValue(call, parameter.name, value).value_or(ShowValue(parameter.shape, value));
  };
  Mismatch mismatch{.name = parameter.name,
                    .actual = ShowValue(parameter.shape, actual),
                    .actual_symbolic = symbolic(actual)};
  for (const uint64_t each : expected) {
    const std::string separator = mismatch.expected.empty() ? "" : " or ";
    mismatch.expected += separator + ShowValue(parameter.shape, each);
    mismatch.expected_symbolic += separator + symbolic(each);
  }
  return mismatch;
}

ArgumentsResult CheckWrapperCall(const Snapshot& snapshot, const WrapperCall& call) {
  return WrapperCheck(snapshot, call).Run();
}

}  // namespace bastion::monitor
