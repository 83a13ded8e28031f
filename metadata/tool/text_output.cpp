#include <algorithm>
#include <iomanip>
#include <string>

#include "metadata/facts.h"
#include "metadata/text.h"
#include "metadata/tool/output.h"

namespace bastion::tool {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kMaxCallersShown = 8;

std::string Place(const SourceLine& line) {
  const std::string file = line.file + ":" + std::to_string(line.line);
  if (line.file.empty()) return Printable(line.function);
  return Printable(line.function.empty() ? file : line.function + " at " + file);
}

std::string Describe(const Level& level) {
  std::string text(GradeName(level.grade));
  const char* separator = " ";
  const auto add = [&](const std::string& item) { text += std::exchange(separator, ", ") + item; };
  for (const uint64_t value : level.constants) add(value < 10 ? std::to_string(value) : Hex(value));
  for (const std::string_view string : level.strings) add('"' + Printable(string) + '"');
  const std::string reason = Printable(TextOf(level.evidence->reason()));
  if (!reason.empty()) text += ": " + reason;
  const std::string where = Place(LineOf(level.evidence->where()));
  if (!where.empty()) text += " (" + where + ")";
  if (level.evidence->closed_world()) text += " [while no other module uses this one's exports]";
  return text;
}

void PrintArguments(const SensitiveSite& site, std::ostream& out) {
  for (const GradedArgument& argument : site.arguments) {
    out << "    " << argument.position << ' ' << std::left << std::setw(15) << argument.name;
    if (argument.levels.size() == 1) {
      out << Describe(argument.levels.front()) << '\n';
      continue;
    }
    out << GradeName(argument.grade()) << '\n';
    for (const Level& level : argument.levels) {
      out << "        " << std::setw(13) << level.name << Describe(level) << '\n';
    }
  }
  if (!site.arguments.empty() || (site.call != nullptr && site.Parameters().empty())) return;
  if (!site.is_compiled) {
    out << "    arguments unchecked: "
        << (site.door.empty() ? "it is written in assembly" : "bastion-cc did not compile it")
        << '\n';
  } else if (site.is_in_files_set()) {
    out << "    arguments unchecked: link with -fbastion-track-files\n";
  }
}

void PrintHolder(const Holder& holder, std::ostream& out) {
  out << "    in " << Printable(holder.function);
  if (!holder.is_reachable) out << ", which is not reachable";
  if (holder.is_address_taken) out << ", whose address is taken";
  out << '\n';
  const size_t shown = std::min(holder.callers.size(), kMaxCallersShown);
  for (const Caller& caller : std::span(holder.callers).first(shown)) {
    out << "      called " << (caller.edge == Edge::kDirect ? "directly" : "by pointer") << " from "
        << Place(caller.where) << '\n';
  }
  if (shown < holder.callers.size()) {
    out << "      and from " << holder.callers.size() - shown << " more; --json lists them\n";
  }
  if (holder.untyped_callers != 0) {
    out << "      untyped calls that may lead to it: " << holder.untyped_callers << '\n';
  }
}

void PrintSite(const ProgramGraph& graph, const SensitiveSite& site, std::ostream& out) {
  const std::string_view call = site.call != nullptr ? site.call->name : "a computed call";
  out << "\n  " << call;
  if (site.door != call)
    out << " through " << (site.door.empty() ? "a syscall instruction" : site.door);
  out << (site.is_indirect ? ", by pointer, in " : " in ") << Place(site.where) << '\n';
  PrintArguments(site, out);
  for (const Holder& holder : FindHolders(graph, site)) PrintHolder(holder, out);
}

void PrintCalls(std::string_view title, const SyscallSet& calls, std::ostream& out) {
  if (calls.none()) return;
  std::vector<std::string> names;
  for (int number = 0; number < kSyscallLimit; ++number) {
    const SensitiveCall* call = FindSensitiveCall(number);
    const bool is_default = call != nullptr && call->group != CallGroup::kFiles;
    if (calls[number]) names.push_back(SyscallName(number) + (is_default ? "*" : ""));
  }
  std::ranges::sort(names);
  out << "  " << title << " (" << names.size() << ")";
  size_t column = kLineWidth;
  for (const std::string& name : names) {
    if (column + 1 + name.size() > kLineWidth) {
      out << "\n   ";
      column = 3;
    }
    out << ' ' << name;
    column += 1 + name.size();
  }
  out << '\n';
}

void PrintRows(std::string_view title, std::span<const Row> rows, std::ostream& out) {
  out << '\n' << title << '\n';
  for (const Row& row : rows) {
    out << "  " << std::left << std::setw(34) << row.label << std::right << std::setw(10)
        << row.count << '\n';
  }
}

void PrintFigures(std::string_view title, std::span<const FlowFigure> figures, std::ostream& out) {
  out << '\n' << title << '\n' << std::fixed;
  for (const FlowFigure& figure : figures) {
    out << "  " << std::left << std::setw(34) << figure.label << std::right << std::setw(10)
        << std::setprecision(figure.is_count ? 0 : 2) << figure.value << '\n';
  }
}

void PrintGrades(std::string_view label, const GradeCounts& grades, std::ostream& out) {
  out << "  " << std::left << std::setw(12) << label << std::right;
  for (const facts::Grade grade : kGrades) out << std::setw(11) << grades.of(grade);
  out << std::fixed << std::setprecision(1);
  for (const facts::Grade least : {facts::Grade::Input, facts::Grade::Partial}) {
    out << std::setw(14) << 100 * grades.ShareAtLeast(least) << '%';
  }
  out << '\n';
}

void PrintArgumentCounts(std::string_view set, const ArgumentCounts& counts, std::ostream& out) {
  out << "\nInput arguments in " << set << ": " << counts.overall.total()
      << " (sites: " << counts.sites;
  if (counts.unbound_sites != 0) out << ", not bound: " << counts.unbound_sites;
  out << ")\n";
  if (counts.overall.total() == 0) return;
  out << std::right << std::setw(14) << "";
  for (const facts::Grade grade : kGrades) out << std::setw(11) << GradeName(grade);
  out << std::setw(15) << "fully checked" << std::setw(15) << "with partial" << '\n';
  PrintGrades("overall", counts.overall, out);
  for (const std::string_view level : {"value", "pointee", "elements"}) {
    if (counts.levels.contains(level)) PrintGrades(level, counts.levels.at(level), out);
  }
}

void PrintTitle(const Module& program, std::ostream& out) {
  out << Printable(program.name()) << ": policy version " << program.policy()->version();
  if (program.map_source() == MapSource::kDerivedPolicy) {
    out << "; derived from its machine code";
  } else if (program.facts() == nullptr) {
    out << "; bastion-cc linked it but compiled none of it";
  }
  out << '\n';
}

}  // namespace

void ShowAsText(const ProgramGraph& graph, std::span<const SensitiveSite> sites, bool with_files,
                std::ostream& out) {
  PrintTitle(graph.program(), out);
  out << "\nModules\n";
  for (const ModulePtr& module : graph.modules()) {
    out << "  " << std::left << std::setw(20) << NameOf(module->map_source())
        << Printable(module->name()) << '\n';
  }
  const size_t hidden =
      with_files ? 0 : std::ranges::count_if(sites, &SensitiveSite::is_in_files_set);
  out << "\nSensitive sites: " << sites.size() - hidden;
  if (hidden != 0) out << " (--files adds " << hidden << " in @files)";
  out << '\n';
  for (const SensitiveSite& site : sites) {
    if (with_files || !site.is_in_files_set()) PrintSite(graph, site, out);
  }
  const CallTypes types = graph.FindCallTypes();
  out << "\nReachable system calls: " << graph.reachable_syscalls().count() << " (* in @default)\n";
  PrintCalls("Only directly", types.direct & ~types.indirect, out);
  PrintCalls("Directly or by pointer", types.direct & types.indirect, out);
  PrintCalls("Only by pointer", ~types.direct & types.indirect, out);
}

void DiffAsText(const Difference& difference, std::ostream& out) {
  out << "Newly allowed: " << difference.gained.size() << '\n';
  for (const Permission& each : difference.gained) out << "  + " << Printable(each.Text()) << '\n';
  out << "No longer allowed: " << difference.lost.size() << '\n';
  for (const Permission& each : difference.lost) out << "  - " << Printable(each.Text()) << '\n';
}

void StatsAsText(const Module& program, const Statistics& statistics, std::ostream& out) {
  PrintTitle(program, out);
  PrintRows("Instrumentation", statistics.instrumentation, out);
  PrintRows("With its libraries", statistics.graph, out);
  PrintRows("Argument coverage, in @default and @files", statistics.coverage, out);
  PrintArgumentCounts("@default", statistics.default_set, out);
  PrintArgumentCounts("@files", statistics.files_set, out);
  PrintFigures("Flow (SFIP's Table 2)", statistics.flow, out);
  PrintFigures("Origins (SFIP's Table 3)", statistics.origins, out);
}

}  // namespace bastion::tool
