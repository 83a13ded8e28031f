#include "monitor/session.h"

#include <algorithm>
#include <csignal>

#include "metadata/facts.h"
#include "monitor/exit_status.h"

namespace bastion::monitor {
namespace {

size_t CountClosedWorld(const facts::SourceFacts& source) {
  const auto is_closed = [](const facts::Evidence* evidence) {
    return evidence != nullptr && evidence->closed_world();
  };
  size_t count = 0;

  for (const facts::Binding* binding : Items(source.bindings())) {
    for (const facts::DoorUse* use : Items(binding->doors())) {
      count += std::ranges::count_if(Items(use->arguments()), [&](const facts::Argument* argument) {
        return is_closed(argument->value()) || is_closed(argument->pointee()) ||
               is_closed(argument->elements());
      });
    }
  }
  return count;
}

}  // namespace

bool Session::Settle(Task& task, std::string_view context, const std::string& syscall,
                     Verdict verdict, const Stack* stack) {
  // A thread that was killed during its check had its memory vanish, and did nothing wrong.
  task.tracee.ConfirmStopped();
  if (options.strict) verdict.outcome = Verdict::Outcome::kViolation;
  const bool blocked = verdict.violated() && !options.audit;
  // The kernel skips the call of a thread that is killed at its seccomp stop.
  if (blocked) {
    status = kStatusViolation;
    killing_tree = options.kill_tree;
    if (killing_tree) tasks.KillAll();
    kill(task.process->pid, SIGKILL);
  }
  reporter.Report({context, syscall, task.process->pid, task.tracee.tid(), task.process->name,
                   std::move(verdict), stack != nullptr ? Symbolize(*stack) : SourceStack(),
                   blocked});
  return !blocked;
}

void Session::RefreshGraph(Task& task) {
  for (const Module* module : task.space->layout.Refresh(modules)) {
    const size_t count = CountClosedWorld(*module->facts());
    if (count == 0 || !options.contexts.arguments) continue;
    reporter.Note("lowered", task.process->pid,
                  {{"module", module->name()},
                   {"reason", std::to_string(count) + " arguments are now unchecked, wholly or in "
                                                      "part: other code may use its exports"}});
  }
}

}  // namespace bastion::monitor
