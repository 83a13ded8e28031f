#include "monitor/report/report.h"

#include <fmt/core.h>
#include <syslog.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <nlohmann/json.hpp>
#include <sstream>

#include "metadata/base/text.h"
#include "monitor/report/destinations.h"

namespace bastion::monitor {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxShownFrames = 32;
constexpr size_t kMaxNameColumn = 40;
constexpr size_t kMaxShownArguments = 8;
constexpr size_t kMaxValues = 16;  // Of one group of violations.
constexpr size_t kMaxLowerings = 256;
constexpr size_t kMaxJournalField = 16384;  // A whole entry must fit into one datagram.

double SecondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Json Event(std::string_view name) { return {{"event", name}, {"time", SecondsSinceEpoch()}}; }

Json ToJson(const SourceFrame& frame) {
  Json json{{"function", Printable(frame.function)},
            {"file", Printable(frame.file)},
            {"line", frame.line},
            {"module", Printable(frame.module)},
            {"address", Hex(frame.address)}};
  if (frame.inlined) json["inlined"] = true;
  return json;
}

std::string Shown(const std::string& plain, const std::string& symbolic) {
  return Printable(symbolic.empty() ? plain : symbolic);
}

SourceStack SourceOf(const Incident& incident) {
  return incident.stack != nullptr ? Symbolize(*incident.stack) : SourceStack();
}

std::string MessageOf(const Incident& incident) {
  return FormatMessage(incident, SourceOf(incident));
}

Json ToJson(const Incident& incident, const SourceStack& source) {
  Json json = Event(incident.verdict.violated() ? "violation" : "unverified");
  json.update({{"context", incident.context},
               {"syscall", incident.syscall},
               {"pid", incident.pid},
               {"tid", incident.tid},
               {"program", Printable(incident.program)},
               {"blocked", incident.blocked},
               {"reason", Printable(incident.verdict.reason)}});
  if (!incident.action.empty()) json["action"] = incident.action;
  if (!incident.exception.empty()) json["exception"] = incident.exception;

  if (const auto& argument = incident.verdict.argument) {
    json.update({{"argument", argument->position},
                 {"parameter", argument->name},
                 {"expected", Printable(argument->expected)},
                 {"actual", Printable(argument->actual)},
                 {"expected_text", Shown(argument->expected, argument->expected_symbolic)},
                 {"actual_text", Shown(argument->actual, argument->actual_symbolic)}});
  }
  Json& stack = json["stack"] = Json::array();
  for (const SourceFrame& frame : source.frames) stack.push_back(ToJson(frame));
  if (source.omitted != 0) json["omitted_frames"] = source.omitted;
  return json;
}

// A JIT's calls may all be unverified, and making their JSON costs more than their check. So the
// fields that a group's calls share are written out once.
std::string UnverifiedLine(const Incident& incident, ViolationGroup& group) {
  if (group.shared_fields.empty() || group.is_mixed) {
    Json json = ToJson(incident, SourceOf(incident));
    for (const char* own : {"event", "time", "pid", "tid"}) json.erase(own);
    group.shared_fields = json.dump().substr(1);
  }
  return fmt::format(R"({{"event":"unverified","time":{:f},"pid":{},"tid":{},{})",
                     SecondsSinceEpoch(), incident.pid, incident.tid, group.shared_fields);
}

Json ToJson(const LoweredArguments& lowered) {
  Json json{{"module", Printable(lowered.module)}, {"reason", Printable(lowered.reason)}};
  if (!lowered.library.empty()) json["library"] = Printable(lowered.library);
  Json& arguments = json["arguments"] = Json::array();
  for (const std::string& argument : lowered.arguments) arguments.push_back(Printable(argument));
  return json;
}

Json ToJson(const ViolationGroups& groups) {
  Json json = Json::array();
  for (const ViolationGroup* group : groups.Ranked()) {
    json.push_back({{"group", group->number},
                    {"count", group->count},
                    {"context", group->context},
                    {"syscall", group->syscall},
                    {"program", Printable(group->program)},
                    {"place", Printable(group->place)},
                    {"reason", Printable(group->reason)}});
  }
  return json;
}

Json Event(std::string_view name, pid_t pid, const Fields& fields) {
  Json json = Event(name);
  json["pid"] = pid;
  for (const auto& [field, value] : fields) json[std::string(field)] = Printable(value);
  return json;
}

// 1, 10, 100 and so on. A server may not end for months, so these show how a count grows.
bool IsMilestone(uint64_t count) {
  while (count >= 10 && count % 10 == 0) count /= 10;
  return count == 1;
}

// The form with a length in front, in which a value may hold line breaks.
std::string JournalField(const std::string& name, std::string value) {
  value.resize(std::min(value.size(), kMaxJournalField));
  return name + '\n' + RawBytes(uint64_t{value.size()}) + value + '\n';
}

std::string JournalEntry(const Json& event, std::string message) {
  const std::string name = event["event"];
  if (message.empty()) {
    message = name;
    for (const char* field : {"program", "syscall", "reason"}) {
      if (event.contains(field)) message += ": " + event[field].get<std::string>();
    }
  }
  const bool is_routine = name == "start" || name == "summary" || name == "unprotected-exec";
  const int priority = name == "violation" ? LOG_ERR : is_routine ? LOG_INFO : LOG_WARNING;
  std::string entry = JournalField("MESSAGE", message) +
                      JournalField("PRIORITY", std::to_string(priority)) +
                      JournalField("SYSLOG_IDENTIFIER", "bastion");
  for (const auto& item : event.items()) {
    std::string field = "BASTION_" + item.key();
    for (char& letter : field) letter = static_cast<char>(std::toupper(letter));
    const Json& value = item.value();
    entry += JournalField(field, value.is_string() ? value.get<std::string>() : value.dump());
  }
  return entry;
}

}  // namespace

std::string FormatStack(const SourceStack& stack) {
  const auto frames = std::span(stack.frames).first(std::min(stack.frames.size(), kMaxShownFrames));
  size_t column = 0;
  for (const SourceFrame& frame : frames) {
    column = std::max(column, std::min(frame.function.size(), kMaxNameColumn));
  }
  std::string text;
  for (size_t i = 0; i < frames.size(); ++i) {
    const SourceFrame& frame = frames[i];
    std::string line = "#" + std::to_string(i) + " " + frame.function;
    const std::string where = frame.file.empty() ? BaseName(frame.module) : frame.file;
    if (!frame.function.starts_with(where)) {
      line.resize(std::max(line.size(), column + 4), ' ');
      line += " " + where + (frame.line != 0 ? ":" + std::to_string(frame.line) : "");
    }
    text += "\n  " + Printable(line);
  }
  const size_t omitted = stack.frames.size() - frames.size() + stack.omitted;
  return omitted == 0 ? text : text + "\n  and " + std::to_string(omitted) + " more frames";
}

std::string FormatMessage(const Incident& incident, const SourceStack& stack) {
  const char* action = !incident.verdict.violated() ? "could not verify "
                       : incident.blocked           ? "blocked "
                       : incident.action == "log"   ? "logged "
                                                    : "would have blocked ";
  std::string text = Printable(fmt::format("{}{} in {} (pid {}): {} [{}]", action, incident.syscall,
                                           incident.program, incident.pid, incident.verdict.reason,
                                           incident.context));
  if (incident.blocked && !incident.action.empty()) text += "; it fails with " + incident.action;
  if (const auto& argument = incident.verdict.argument) {
    const std::string quote = argument->quoted ? "\"" : "";
    text += "\n  expected " + quote + Shown(argument->expected, argument->expected_symbolic) +
            quote + ", found " + quote + Shown(argument->actual, argument->actual_symbolic) + quote;
  }
  text += FormatStack(stack);
  if (incident.exception.empty()) return text;
  text += "\n  if this is no attack, this rule lets it pass:";
  std::istringstream rule(incident.exception);
  for (std::string line; std::getline(rule, line);) text += "\n    " + line;
  return text;
}

std::string FormatLine(const Incident& incident, const SourceStack& stack) {
  return ToJson(incident, stack).dump();
}

// Outputs that lead to standard error share its queue, so that their lines cannot be interleaved.
Reporter::Reporter(const std::optional<std::string>& report, const std::optional<std::string>& log)
    : messages_{.sink = std::make_shared<LineSink>(ToStandardError())} {
  log_.is_journal = log == "journal";
  if (log_.is_journal) {
    log_.sink = std::make_shared<LineSink>(ToJournal());
  } else if (log) {
    log_.sink = *log == "-" || IsErrorStream(*log) ? messages_.sink
                                                   : std::make_shared<LineSink>(ToLogFile(*log));
  }
  if (!report) return;
  report_.sink =
      IsErrorStream(*report) ? messages_.sink : std::make_shared<LineSink>(ToReportFile(*report));
}

void Reporter::SwitchToSyslog() {
  messages_ = {.sink = std::make_shared<LineSink>(ToSyslog())};
  prefix_ = "";
}

void Reporter::Say(const std::string& message) {
  const std::string prefix(prefix_);
  if (!messages_.sink->Write(prefix + message)) return;
  const uint64_t lost = messages_.lost();
  if (const uint64_t count = lost - std::exchange(messages_.announced_losses, lost)) {
    messages_.sink->WriteNotice(prefix + "lines lost on standard error: " + std::to_string(count));
  }
}

void Reporter::WarnOfLoss(Output& output) {
  if (output.lost() == 0 || std::exchange(output.has_warned, true)) return;
  Say("cannot write the " + std::string(output.name) + ": " + output.sink->problem() +
      "; enforcement goes on");
}

void Reporter::Write(Output& output, const Json& event, const std::string& message) {
  if (output.sink)
    WriteLine(output, output.is_journal ? JournalEntry(event, message) : event.dump());
}

void Reporter::WriteLine(Output& output, std::string line) {
  const bool is_taken = output.sink->Write(std::move(line));
  WarnOfLoss(output);
  // A log may be read long before its summary, so it says at once where it has a gap.
  const uint64_t lost = output.lost();
  if (!is_taken || &output != &log_ || lost == output.announced_losses) return;
  Json gap = Event("lost");
  gap["count"] = lost - std::exchange(output.announced_losses, lost);
  output.sink->WriteNotice(output.is_journal ? JournalEntry(gap, {}) : gap.dump());
}

void Reporter::Publish(const Json& event, const std::string& message) {
  Write(report_, event);
  Write(log_, event, message);
}

// The report's thread starts now, before the program can use up the limit on tasks.
void Reporter::Start(pid_t pid, const Fields& fields) {
  if (report_.sink) report_.sink->StartThread();
  Write(log_, Event("start", pid, fields));
}

void Reporter::ReportSurvived(const Incident& incident) {
  ViolationGroup& group = groups_.Add(incident);
  const auto& argument = incident.verdict.argument;
  const bool has_new_value =
      argument && group.values.size() < kMaxValues && group.values.insert(argument->actual).second;
  if (group.count == 1) Say(MessageOf(incident));
  if (group.count == 1 || has_new_value) {
    Json json = ToJson(incident, SourceOf(incident));
    json["group"] = group.number;
    Publish(json, MessageOf(incident));
  }
  if (group.count == 1 || !IsMilestone(group.count)) return;
  Json json = Event("repeated");
  json.update({{"pid", incident.pid}, {"group", group.number}, {"count", group.count}});
  Publish(json);
}

// The report lists every such call. A log has to last, so it gets only the milestones.
void Reporter::ReportUnverified(const Incident& incident) {
  ViolationGroup& group = unverified_.Add(incident);
  if (report_.sink) WriteLine(report_, UnverifiedLine(incident, group));
  if (log_.sink && IsMilestone(group.count)) {
    Json json = ToJson(incident, SourceOf(incident));
    json["count"] = group.count;
    Write(log_, json, MessageOf(incident));
  }
  if (!report_.sink && counts_.unverified == 1) {
    Say(MessageOf(incident) + "\n  further such calls are listed only with --report or --log");
  }
}

void Reporter::Report(const Incident& incident) {
  const bool violated = incident.verdict.violated();
  if (incident.is_counted) ++(violated ? counts_.violations : counts_.unverified);
  if (!violated) return ReportUnverified(incident);
  if (!incident.blocked || !incident.action.empty()) return ReportSurvived(incident);
  Publish(ToJson(incident, SourceOf(incident)), MessageOf(incident));
  Say(MessageOf(incident));
}

void Reporter::Note(std::string_view event, pid_t pid, const Fields& fields) {
  if (report_.sink || log_.sink) Publish(Event(event, pid, fields));
}

void Reporter::ReportLowered(pid_t pid, const LoweredArguments& lowered) {
  Json json = Event("lowered", pid, {});
  json.update(ToJson(lowered));
  Write(report_, json);
  if (lowered_.size() >= kMaxLowerings || !lowered_.insert(lowered).second) return;
  std::string message = Printable("weaker checks in " + BaseName(lowered.module) + " (pid " +
                                  std::to_string(pid) + "): " + lowered.reason);
  const size_t shown = std::min(lowered.arguments.size(), kMaxShownArguments);
  for (size_t i = 0; i < shown; ++i) message += "\n  " + Printable(lowered.arguments[i]);
  if (const size_t rest = lowered.arguments.size() - shown) {
    message += "\n  and " + std::to_string(rest) + " more, which --report and --log list";
  }
  Write(log_, json, message);
  Say(message);
}

void Reporter::CountUnwatched(int number, const std::string& program, const Stack& stack) {
  ++counts_.unwatched;
  // These are counted by the program's own call, whoever led up to it.
  const auto own = std::ranges::find_if(stack.frames, &Frame::is_compiled);
  const Stack site{.frames = {own, own + (own != stack.frames.end() ? 1 : 0)}};
  unwatched_.Add({.syscall = SyscallName(number), .program = program, .stack = &site});
}

Json Reporter::Totals() const {
  Json calls = Json::object();
  uint64_t checked = 0;
  for (int number = 0; number < kSyscallLimit; ++number) {
    const uint64_t count = counts_.checked[number];
    if (count != 0) calls[SyscallName(number)] = count;
    checked += count;
  }
  Json json{{"format", kReportFormat},
            {"stops", counts_.stops.load()},
            {"handovers", counts_.handovers},
            {"checked", checked},
            {"fast", counts_.fast},
            {"unverified", counts_.unverified},
            {"unwatched", counts_.unwatched},
            {"violations", counts_.violations},
            {"calls", calls},
            {"lost_lines", report_.lost()},
            {"lost_log_lines", log_.lost()},
            {"lost_messages", messages_.lost()},
            {"groups", ToJson(groups_)},
            {"unverified_groups", ToJson(unverified_)},
            {"unwatched_sites", ToJson(unwatched_)}};
  for (Json& site : json["unwatched_sites"]) {
    for (const char* key : {"group", "context", "reason"}) site.erase(key);
  }
  if (!counts_.fast_tokens.empty()) {
    constexpr uint64_t kHotCount = 100;
    json["fast_tokens"] = counts_.fast_tokens;
    Json& not_fast = json["not_fast"] = Json::array();
    for (const auto& [cause, count] : counts_.not_fast) {
      if (count < kHotCount) continue;
      not_fast.push_back(
          {{"syscall", SyscallName(cause.first)}, {"reason", cause.second}, {"count", count}});
    }
  }
  Json& lowered = json["lowered"] = Json::array();
  for (const LoweredArguments& each : lowered_) lowered.push_back(ToJson(each));
  return json;
}

void Reporter::Summarize(int status, const ShadowStack& shadow_stack) {
  const auto drain = [&] {
    for (Output* output : {&report_, &log_, &messages_}) {
      if (output->sink) output->sink->Drain();
      if (output != &messages_) WarnOfLoss(*output);
    }
  };
  if (const std::string digest = groups_.Digest(); !digest.empty()) Say(digest);
  drain();
  if (!report_.sink && !log_.sink) return;
  Json json = Event("summary");
  json.update(Totals());
  json["status"] = status;
  json["shadow_stack"] = {{"active", shadow_stack.active}, {"reason", shadow_stack.reason}};
  Publish(json, "the program has ended with status " + std::to_string(status));
  drain();
}

}  // namespace bastion::monitor
