#include "monitor/trace/session.h"

#include <algorithm>

#include "metadata/base/text.h"
#include "metadata/format/grades.h"
#include "metadata/module/deferral.h"
#include "metadata/syscalls/wrappers.h"

namespace bastion::monitor {
namespace {

// Such as "path of chmod in publish at upload.c:88". `use` is a call of `binding`.
std::string NameOfArgument(const facts::Binding& binding, const facts::WrapperUse& use,
                           unsigned position) {
  std::string name;
  if (const Wrapper* wrapper = FindWrapper(TextOf(use.wrapper()))) {
    name = ParameterOf(*wrapper, FindSensitiveCall(TextOf(use.syscall())), position,
                       ParameterCount(use))
               .name;
  }
  if (name.empty()) name = "argument " + std::to_string(position + 1);
  name += " of " + use.wrapper()->str();
  const SourceLocation where = LineOf(binding.where());
  return binding.where() == nullptr ? name
                                    : name + " in " + where.function + " at " + where.FileAndLine();
}

std::vector<std::string> NamesOfLoweredArguments(const Lowering& lowering) {
  const auto is_lowered = [&](const facts::Evidence* level) {
    return level != nullptr &&
           (level->closed_world() || (ClassesOf(level) & lowering.classes).any());
  };
  std::vector<std::string> names;
  for (const facts::Binding* binding : Items(lowering.module->facts()->bindings())) {
    for (const facts::WrapperUse* use : Items(binding->wrappers())) {
      for (const facts::Argument* argument : Items(use->arguments())) {
        if (std::ranges::none_of(LevelsOf(*argument), is_lowered)) continue;
        names.push_back(NameOfArgument(*binding, *use, argument->parameter()));
      }
    }
  }
  return names;
}

std::string ReasonFor(const Lowering& lowering, size_t count) {
  const std::string arguments = std::to_string(count) + " arguments are now ";
  if (lowering.classes.none()) {
    return arguments + "unchecked, wholly or in part: other code may use its exports";
  }
  const std::string writer = lowering.library.empty() ? "a library that could not be analysed"
                                                      : BaseName(lowering.library);
  return (count == 1 ? "1 argument is now " : arguments) + "partial: " + writer +
         " can write tracked memory without recording it";
}

void ReportLowerings(Session& session, Task& task, const std::vector<Lowering>& lowerings) {
  for (const Lowering& lowering : lowerings) {
    std::vector<std::string> arguments = NamesOfLoweredArguments(lowering);
    if (arguments.empty() || !session.options.contexts.arguments) continue;
    const std::string reason = ReasonFor(lowering, arguments.size());
    session.reporter.ReportLowered(task.process->pid, {lowering.module->name(), lowering.library,
                                                       reason, std::move(arguments)});
    if (!session.options.refuse_lowering) continue;
    const Finding finding{"lowering", Verdict::Violation(reason + ", and --lowering is refuse")};
    if (session.enforcer.Enforce(task, "a library", finding, nullptr)) throw TraceeGone();
  }
}

}  // namespace

void Session::RefreshGraph(Task& task) {
  const Deferral deferral(false);  // A refresh that was abandoned would lose its lowerings.
  ReportLowerings(*this, task, task.space->layout.Refresh(modules));
}

void Session::JudgePlugins(Task& task) {
  const Deferral deferral(false);
  ReportLowerings(*this, task, task.space->layout.JudgePlugins());
}

}  // namespace bastion::monitor
