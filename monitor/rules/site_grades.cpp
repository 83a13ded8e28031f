#include "monitor/rules/site_grades.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>

#include "metadata/format/grades.h"
#include "monitor/rules/rule_book.h"

namespace bastion::monitor {
namespace {

bool LeadsToFamily(const Wrapper& wrapper, int number) {
  const SyscallSet& family = rules::FamilyOf(number).calls;
  return wrapper.kind == WrapperKind::kRaw ||
         std::ranges::any_of(wrapper.routes, [&](const Route& route) {
           return family[route.call->number] && wrapper.kind != WrapperKind::kLoader;
         });
}

const facts::WrapperUse* UseAt(const Place& place, int number) {
  const Policy& policy = *place.module().policy();
  std::vector<const facts::WrapperUse*> uses{policy.DerivedUseAt(place.point.address)};
  if (const facts::Binding* binding = BindingOf(policy.facts(), place.site)) {
    uses.assign(Items(binding->wrappers()).begin(), Items(binding->wrappers()).end());
  }
  const auto found = std::ranges::find_if(uses, [&](const facts::WrapperUse* use) {
    const Wrapper* wrapper = use != nullptr ? FindWrapper(TextOf(use->wrapper())) : nullptr;
    return wrapper != nullptr && LeadsToFamily(*wrapper, number);
  });
  return found != uses.end() ? *found : nullptr;
}

Grades GradesOfUse(const facts::WrapperUse& use, const SensitiveCall& call,
                   const LoweredGrades& lowered) {
  const Wrapper& wrapper = *FindWrapper(TextOf(use.wrapper()));
  const unsigned count = ParameterCount(use);
  Grades grades;
  for (const facts::Argument* argument : Items(use.arguments())) {
    grades.emplace_back(ParameterOf(wrapper, &call, argument->parameter(), count).name,
                        rules::GradeOf(*argument, lowered));
  }
  return grades;
}

// For a site that binds nothing: assembly, another compiler's object, or a call through a pointer.
Grades GradesOfCode(const RuledCall& ruled, const SensitiveCall& call) {
  ShadowTable shadow(ruled.memory, ruled.task.space->table);
  const Snapshot snapshot{ruled.call, ruled.stack, ruled.task.space->layout, ruled.memory, shadow};
  Grades grades;
  for (size_t i = 0; i < call.parameters.size(); ++i) {
    const Parameter& parameter = call.parameters[i];
    const bool is_fixed =
        !snapshot.origin().arguments[i].constants.empty() && !HasPointee(parameter.shape);
    if (IsGraded(parameter.shape) && !is_fixed) {
      grades.emplace_back(parameter.name, facts::Grade::Unchecked);
    }
  }
  return grades;
}

Grades GradesHere(const RuledCall& ruled) {
  const Stack& stack = ruled.stack;
  const Frame* own = ProgramFrame(stack);
  const SensitiveCall* call = FindSensitiveCall(ruled.call.number);
  if (call == nullptr) return {};
  if (own == nullptr) {
    const Spawn* spawn = call->number == SYS_execve ? SpawnOf(ruled.task) : nullptr;
    return spawn != nullptr ? spawn->grades : Grades();
  }
  if (const facts::WrapperUse* use = UseAt(*own->place, call->number)) {
    return GradesOfUse(*use, *call, ruled.task.space->layout.LoweredGradesOf(own->place->module()));
  }
  const bool is_inline = own == stack.frames.data();
  const Wrapper* wrapper = !is_inline && own[-1].has_function() ? own[-1].place->wrapper : nullptr;
  if (is_inline || (wrapper != nullptr && LeadsToFamily(*wrapper, call->number))) {
    return GradesOfCode(ruled, *call);
  }
  return {};
}

}  // namespace

Grades GradesOfSpawn(const Layout& layout, const Stack& stack) {
  const Frame* own = ProgramFrame(stack);
  const facts::WrapperUse* use = own != nullptr ? UseAt(*own->place, SYS_execve) : nullptr;
  if (use == nullptr) return {};
  return GradesOfUse(*use, *FindSensitiveCall(SYS_execve),
                     layout.LoweredGradesOf(own->place->module()));
}

Verdict CheckGrades(const RuledCall& ruled, facts::Grade minimum,
                    std::span<const std::string_view> slots) {
  for (const auto& [name, grade] : GradesHere(ruled)) {
    if (StrengthOf(grade) >= StrengthOf(minimum) ||
        std::ranges::count(slots, rules::SlotFor(name)) != 0)
      continue;
    return Verdict::Violation(fmt::format("its {} is graded {}, and a rule demands {}", name,
                                          GradeName(grade), GradeName(minimum)));
  }
  return {};
}

}  // namespace bastion::monitor
