// What lasts for the monitor's whole run, and is shared by the handlers of all events.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <optional>

#include "monitor/config/options.h"
#include "monitor/fast_path/known_verdicts.h"
#include "monitor/process/enforcer.h"
#include "monitor/process/task_table.h"
#include "monitor/report/report.h"
#include "monitor/rules/rule_book.h"
#include "monitor/seccomp/filter.h"
#include "monitor/stack/module_cache.h"
#include "monitor/sys/cet.h"
#include "monitor/sys/waiter.h"
#include "monitor/trace/process_pause.h"

namespace bastion::monitor {

struct Session {
  const Options& options;
  FilterSettings filter;
  std::optional<RuleBook> rules;
  ModuleCache& modules;
  Reporter& reporter;
  ShadowStack shadow_stack;

  Waiter waiter;
  TaskTable tasks;
  Enforcer enforcer{options.mode, tasks, reporter};
  bool launched = false;  // The first exec has happened.
  const SyscallSet repeatable = RepeatableCalls(options, filter);

  // For --control.

  ProcessPause pause;
  std::list<RuleBook> retired_rules;  // A call that is under way may still refer to them.
  std::atomic<uint64_t> reloads;

  // Brings the graph of the task's address space up to date, and reports the grades that the new
  // libraries have lowered. Throws TraceeGone if `--lowering refuse` has killed the task.
  void RefreshGraph(Task& task);
  void JudgePlugins(Task& task);  // The same, but the graph stays as it is.
};

// Lets another thread have work done by the main tracing thread, with the session locked.
class TracerJobs {
 public:
  explicit TracerJobs(Session& session) : session_(session), jobs_(session.modules.jobs()) {}

  void Run(const std::function<void(Session&)>& job) {
    jobs_.RunOnTracer([&] { job(session_); });
  }

 private:
  Session& session_;
  BackgroundJobs jobs_;
};

}  // namespace bastion::monitor
