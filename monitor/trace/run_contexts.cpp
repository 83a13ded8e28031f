#include "monitor/trace/run_contexts.h"

#include <algorithm>
#include <iterator>

#include "monitor/contexts/arguments.h"
#include "monitor/contexts/call_type.h"
#include "monitor/contexts/control_flow.h"
#include "monitor/contexts/derived_arguments.h"
#include "monitor/contexts/flow.h"
#include "monitor/contexts/origin.h"
#include "monitor/fast_path/fast_path.h"
#include "monitor/rules/rule_check.h"
#include "monitor/trace/guards.h"

namespace bastion::monitor {
namespace {

// Whether the call needs the contexts, or has stopped only for the guards.
bool NeedsContexts(const Stop& stop) {
  const Options& options = stop.session.options;
  const int number = stop.call.number;
  if (options.sensitive[number] || stop.session.filter.ruled[number]) return options.contexts.any();
  // A call that was unreachable at start-up may come from a library that dlopen has loaded since.
  return options.contexts.call_type && !stop.space.layout.reachable_at_startup()[number];
}

CallAction ReportUnreadable() {
  return {.findings = {{.context = "guard",
                        .verdict = Verdict::Unverified("the monitor may not read this process's "
                                                       "memory; give it CAP_SYS_PTRACE"),
                        .shows_stack = false}}};
}

// Gives each violation the penalty that the rules choose for it, and lets the strictest lead. Among
// equals the order of the contexts holds.
CallAction Judge(Stop& stop, const Stack& stack, std::vector<Finding> findings) {
  if (findings.empty()) return {};
  Session& session = stop.session;
  // One reason why the call is unverified is enough. Beside a violation it matters only to
  // --strict.
  const auto unverified =
      std::ranges::stable_partition(findings, &Verdict::violated, &Finding::verdict).begin();
  const bool keeps_one = unverified != findings.end() &&
                         (unverified == findings.begin() || session.options.mode.strict);
  findings.erase(unverified + (keeps_one ? 1 : 0), findings.end());

  for (Finding& finding : findings) {
    if (!session.rules || !finding.verdict.violated()) continue;
    const auto& argument = finding.verdict.argument;
    const rules::Fault fault{finding.context, argument ? argument->name : ""};
    finding.penalty = PenaltyFor(*session.rules, stop.task, stop.call, stack, stop.memory, fault);
    if (!finding.penalty && session.enforcer.audits()) {
      finding.exception = session.rules->ExceptionFor(stop.task, stop.call, stack, fault);
    }
  }
  std::ranges::stable_sort(findings, std::greater(), [](const Finding& finding) {
    return std::pair(!finding.penalty, finding.penalty && finding.penalty->error != 0);
  });
  std::move(findings.begin() + 1, findings.end(), std::back_inserter(findings.front().others));
  findings.resize(1);
  return {.findings = std::move(findings)};
}

// The origin context applies to every call, even one that needs no other.
CallAction RunOriginAlone(Stop& stop) {
  const Process& process = *stop.task.process;
  const bool checked_at_entry =
      process.origin_coverage == OriginCoverage::kAtEntries && process.unchecked[stop.call.number];
  if (!stop.session.options.contexts.origin || checked_at_entry) return {};
  const Stack& stack = stop.UnwoundStack();
  return Judge(stop, stack,
               CallAction::Report("origin", CheckOrigin(stop.SnapshotWith(stack))).findings);
}

// Every context runs even if an earlier one objects, since a rule or audit mode may let that pass.
std::vector<Finding> FindFaults(CallStop& stop, const Snapshot& snapshot) {
  std::vector<Finding> findings;
  const auto add = [&](std::string_view context, const Verdict& verdict) {
    if (!verdict.passed()) findings.push_back({context, verdict});
  };
  const Options& options = stop.session.options;
  const Contexts& on = options.contexts;
  Task& task = stop.task;
  if (on.call_type) add("call-type", CheckCallType(snapshot));
  if (on.control_flow) add("control-flow", CheckControlFlow(snapshot));
  if (on.origin) add("origin", CheckOrigin(snapshot));
  if (on.flow && options.sensitive[stop.call.number]) {
    add("flow", CheckFlow(snapshot, {task.flow(), options.sensitive & ~task.process->hidden,
                                     task.wait.following()}));
  }
  if (!on.arguments) return findings;

  ArgumentsResult result = CheckArguments(snapshot, task.expected_exec.get());
  CheckDerivedArguments(snapshot, result);
  for (const Verdict& verdict : result.faults.all()) add("arguments", verdict);
  // A call that runs with a changed argument must run with the value that was reported.
  stop.exposed = result.exposed || std::ranges::any_of(result.faults.all(), &Verdict::violated);
  if (result.expected_exec) {
    stop.expected_exec = std::make_shared<ExpectedExec>(std::move(*result.expected_exec));
  }
  return findings;
}

bool IsWorthLearning(Stop& stop) {
  const int number = stop.call.number;
  if (!stop.session.repeatable[number] || stop.session.filter.ruled[number]) return false;
  if (!stop.task.verdicts) stop.task.verdicts = std::make_shared<KnownVerdicts>();
  return stop.task.verdicts->IsWorthLearning(stop.registers);
}

}  // namespace

CallAction RunContexts(CallStop& stop) {
  Session& session = stop.session;
  if (!NeedsContexts(stop)) return RunOriginAlone(stop);
  ++session.reporter.counts().checked[stop.call.number];
  if (!stop.readable) {
    stop.task.flow().LoseTrack();
    return ReportUnreadable();
  }
  // A call that the filter does not know may come from a library that has since been unloaded.
  if (!session.options.sensitive[stop.call.number]) stop.space.layout.DropUnloaded(stop.memory);

  Snapshot snapshot = stop.SnapshotWith(stop.CheckedStack());
  std::vector<ComparedArgument> compared;
  std::string_view why_not_fast;
  if (session.options.fast) {
    why_not_fast = WhyGateCannotLearn(stop.space, session.options, session.filter, stop.registers);
    if (why_not_fast.empty()) snapshot.compared = &compared;
  }
  if (IsWorthLearning(stop)) snapshot.compared = &stop.compared.emplace();
  std::vector<Finding> findings = FindFaults(stop, snapshot);
  const bool passes = std::ranges::none_of(findings, &Verdict::violated, &Finding::verdict);
  if (passes && stop.shadow.saw_unwatched()) {
    session.reporter.CountUnwatched(stop.call.number, stop.task.process->name, snapshot.stack);
  }
  if (session.options.fast) {
    if (why_not_fast.empty()) {
      why_not_fast = findings.empty() ? TeachGate(stop.space, stop.registers, snapshot)
                                      : "it is unverified or a violation";
    }
    ++session.reporter.counts().not_fast[{stop.call.number, why_not_fast}];
  }
  return Judge(stop, snapshot.stack, std::move(findings));
}

CallAction CheckTableRelease(CallStop& stop) {
  if (!ReleasesTable(stop.call, stop.space, stop.place) ||
      !stop.session.options.contexts.control_flow || NeedsContexts(stop)) {
    return {};
  }
  if (!stop.readable) return ReportUnreadable();
  return CallAction::Report("control-flow",
                            CheckControlFlow(stop.SnapshotWith(stop.CheckedStack())));
}

}  // namespace bastion::monitor
