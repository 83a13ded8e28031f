// Tells the operator what happened: on standard error, in the report and in the log.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "metadata/syscalls/syscall_names.h"
#include "monitor/contexts/snapshot.h"
#include "monitor/report/line_sink.h"
#include "monitor/report/violation_groups.h"
#include "monitor/stack/symbols.h"
#include "monitor/sys/cet.h"

namespace bastion::monitor {

inline constexpr int kReportFormat = 1;

struct Incident {
  std::string_view context;
  std::string syscall;
  pid_t pid;
  pid_t tid;
  std::string program;
  Verdict verdict;
  const Stack* stack;  // Null if none is to be shown.
  bool blocked = false;
  std::string action;      // What a rule chose in place of killing: "log" or an errno.
  std::string exception;   // A rule that would relax this fault, if one is to be shown.
  bool is_counted = true;  // A call with several faults counts once.
};

struct Counts {
  std::atomic<uint64_t> stops;  // A helper adds to this and to `checked` without the lock.
  uint64_t handovers = 0;
  uint64_t fast = 0;             // Advisory, since the program can write the counter.
  std::string_view fast_tokens;  // Where --fast hides them; empty without that option.
  // Under --fast, the calls that stopped all the same, by number and reason.
  std::map<std::pair<int, std::string_view>, uint64_t> not_fast;
  uint64_t unverified = 0;
  uint64_t unwatched = 0;  // Checks that met memory with no reliable entry.
  uint64_t violations = 0;
  std::array<std::atomic<uint64_t>, kSyscallLimit> checked;  // By call.
};

// The arguments of one module that a library has made less well checked.
struct LoweredArguments {
  std::string module;
  std::string library;  // Empty if none is to blame.
  std::string reason;
  std::vector<std::string> arguments;  // Such as "path of chmod in publish at upload.c:88".

  auto operator<=>(const LoweredArguments&) const = default;
};

using Fields = std::vector<std::pair<std::string_view, std::string>>;

// All text is given raw, and escaped here.
std::string FormatStack(const SourceStack& stack);  // Each frame follows a line break.
std::string FormatMessage(const Incident& incident, const SourceStack& stack);
std::string FormatLine(const Incident& incident, const SourceStack& stack);

class Reporter {
 public:
  // `log` is a file, "-" or "journal". Throws Error if either cannot be written.
  Reporter(const std::optional<std::string>& report, const std::optional<std::string>& log);

  Counts& counts() { return counts_; }

  // Marks the beginning of a run in the log.
  void Start(pid_t pid, const Fields& fields);
  void Report(const Incident& incident);
  // An event that is no fault, and so is not printed.
  void Note(std::string_view event, pid_t pid, const Fields& fields);
  // Prints a lowering the first time that any process has it.
  void ReportLowered(pid_t pid, const LoweredArguments& lowered);
  // A call has passed although some of its memory could not be compared.
  void CountUnwatched(int number, const std::string& program, const Stack& stack);
  // The counts, and all that is not fully checked, as the summary has them.
  nlohmann::ordered_json Totals() const;
  // Writes the last lines, and gives their readers a moment to take them.
  void Summarize(int status, const ShadowStack& shadow_stack);

  // Writes "bastion: " and the message for the operator.
  void Say(const std::string& message);
  // For when nobody reads standard error any more.
  void SwitchToSyslog();

 private:
  struct Output {
    std::string_view name;
    std::shared_ptr<LineSink> sink;  // Null if it was not asked for.
    bool is_journal = false;
    bool has_warned = false;
    uint64_t announced_losses = 0;

    uint64_t lost() const { return sink ? sink->lost() : 0; }
  };

  // `message` is the event in words, for the journal.
  void Write(Output& output, const nlohmann::ordered_json& event, const std::string& message = {});
  void WriteLine(Output& output, std::string line);
  void Publish(const nlohmann::ordered_json& event, const std::string& message = {});
  void WarnOfLoss(Output& output);
  void ReportSurvived(const Incident& incident);
  void ReportUnverified(const Incident& incident);

  Output messages_;
  Output report_{"report"};
  Output log_{"log"};
  std::string_view prefix_ = "bastion: ";
  Counts counts_;
  ViolationGroups groups_;
  ViolationGroups unverified_;
  ViolationGroups unwatched_;
  std::set<LoweredArguments> lowered_;
};

}  // namespace bastion::monitor
