#include "monitor/ctl/status_formats.h"

#include <fmt/core.h>

#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include "metadata/base/text.h"

namespace bastion::monitor {
namespace {

using Json = nlohmann::ordered_json;

std::string TextAt(const Json& object, const char* key) { return object.at(key); }

void ShowProcesses(std::ostream& out, const Json& processes) {
  out << "\n     pid  threads  policy    program\n";
  for (const Json& process : processes) {
    out << fmt::format("{:>8}{:>9}  {:10}{}", process.at("pid").dump(),
                       process.at("threads").dump(), TextAt(process, "policy"),
                       TextAt(process, "program"));
    if (!process.at("contexts").empty())
      out << " [" << Join(process.at("contexts").get<std::vector<std::string>>(), ",") << ']';
    out << (process.at("lowered").empty() ? "\n" : " (lowered)\n");
  }
}

void ShowSites(std::ostream& out, const char* heading, const Json& sites) {
  if (!sites.empty()) out << '\n' << heading << ":\n";
  for (const Json& site : sites) {
    out << std::setw(8) << site.at("count").dump() << "  " << TextAt(site, "syscall") << " in "
        << TextAt(site, "program");
    if (!TextAt(site, "place").empty()) out << ", " << TextAt(site, "place");
    if (site.contains("reason")) out << ": " << TextAt(site, "reason");
    out << '\n';
  }
}

// `samples` is a number, or else an object with one for each value of the label. Those values are
// the monitor's own words and the names of calls, so they need no escaping.
std::string Metric(const std::string& name, const char* help, const Json& samples,
                   const char* label = nullptr) {
  std::string text = fmt::format("# HELP bastion_{0} {1}\n# TYPE bastion_{0} {2}\n", name, help,
                                 name.ends_with("_total") ? "counter" : "gauge");
  for (const auto& sample : samples.items()) {
    const std::string labels =
        label != nullptr ? fmt::format("{{{}=\"{}\"}}", label, sample.key()) : "";
    text += fmt::format("bastion_{}{} {}\n", name, labels, sample.value().dump());
  }
  return text;
}

}  // namespace

std::string StatusAsText(const std::string& json) {
  const Json status = Json::parse(json);
  std::ostringstream out;
  out << "monitor " << status.at("monitor") << ": " << TextAt(status, "mode") << " mode"
      << (status.at("strict") == true ? ", strict" : "") << "; rules " << status.at("rules")
      << ", keys " << status.at("keys") << "\ncalls: checked " << status.at("checked")
      << ", violations " << status.at("violations") << ", unverified " << status.at("unverified")
      << ", unwatched " << status.at("unwatched") << "\nlost lines: report "
      << status.at("lost_lines") << ", log " << status.at("lost_log_lines") << ", standard error "
      << status.at("lost_messages") << '\n';
  ShowProcesses(out, status.at("processes"));
  out << "\nchecks by call:\n";
  for (const auto& call : status.at("calls").items()) {
    out << std::setw(8) << call.value().dump() << "  " << call.key() << '\n';
  }
  ShowSites(out, "violations that the program survived", status.at("groups"));
  ShowSites(out, "calls that could not be verified", status.at("unverified_groups"));
  ShowSites(out, "calls that met unchecked memory", status.at("unwatched_sites"));
  for (const Json& lowered : status.at("lowered")) {
    out << "\nlowered in " << TextAt(lowered, "module") << ": " << TextAt(lowered, "reason")
        << '\n';
    for (const Json& argument : lowered.at("arguments")) {
      out << "  " << argument.get<std::string>() << '\n';
    }
  }
  return out.str();
}

std::string StatusAsMetrics(const std::string& json) {
  const Json status = Json::parse(json);
  std::map<std::string, uint64_t> policies{{"compiled", 0}, {"derived", 0}, {"none", 0}};
  uint64_t lowered = 0;
  for (const Json& process : status.at("processes")) {
    ++policies[TextAt(process, "policy")];
    lowered += process.at("lowered").empty() ? 0 : 1;
  }
  const Json lost{{"log", status.at("lost_log_lines")},
                  {"report", status.at("lost_lines")},
                  {"stderr", status.at("lost_messages")}};
  return Metric("enforcing", "1 in enforce mode, and 0 in audit mode.",
                status.at("mode") == "enforce" ? 1 : 0) +
         Metric("processes", "Monitored processes.", policies, "policy") +
         Metric("lowered_processes", "Processes in which a library has weakened checks.", lowered) +
         Metric("checks_total", "Checked system calls.", status.at("calls"), "syscall") +
         Metric("stops_total", "Stops at the monitor.", status.at("stops")) +
         Metric("violations_total", "Violations.", status.at("violations")) +
         Metric("unverified_total", "Calls that could not be verified.", status.at("unverified")) +
         Metric("unwatched_total", "Calls that met unchecked memory.", status.at("unwatched")) +
         Metric("lost_lines_total", "Lines that could not be written.", lost, "output");
}

}  // namespace bastion::monitor
