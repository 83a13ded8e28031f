#include <fmt/core.h>

#include <algorithm>
#include <iomanip>
#include <set>
#include <string>

#include "metadata/base/text.h"
#include "metadata/format/facts.h"
#include "metadata/syscalls/value_names.h"
#include "metadata/tool/output.h"
#include "metadata/tool/wrapping.h"

namespace bastion::tool {
namespace {

constexpr size_t kGradeColumn = 21;
constexpr size_t kMaxCallersShown = 8;

std::string Place(const SourceLocation& line) {
  const std::string file = line.FileAndLine();
  if (line.file.empty()) return Printable(line.function);
  return Printable(line.function.empty() ? file : line.function + " at " + file);
}

std::string Padded(const std::string& text, size_t width) {
  return fmt::format("{:{}} ", text, width - 1);
}

std::string ShowConstant(const GradedArgument& argument, uint64_t value) {
  if (auto symbolic = SymbolicValue(argument.call, argument.name, value)) return *symbolic;
  if (argument.shape == Shape::kInt) return std::to_string(static_cast<int32_t>(value));
  if (value == 0 && HasPointee(argument.shape)) return "NULL";
  return value <= UINT32_MAX ? std::to_string(value) : Hex(value);
}

std::string Describe(const GradedArgument& argument, const Level& level) {
  std::string text(GradeName(level.grade));
  if (level.evidence->closed_world()) text += '*';
  std::vector<std::string> values;
  values.reserve(level.constants.size() + level.strings.size());
  for (const uint64_t value : level.constants) values.push_back(ShowConstant(argument, value));
  for (const std::string_view string : level.strings)
    values.push_back('"' + Printable(string) + '"');
  if (!values.empty()) text += " " + Join(values, " or ");
  const std::string reason = Printable(TextOf(level.evidence->reason()));
  if (!reason.empty()) text += ": " + reason;
  const std::string where = Place(LineOf(level.evidence->where()));
  if (!where.empty()) text += " (" + where + ")";
  return text;
}

std::string_view LabelOf(const Level& level) {
  if (level.name == "value") return "pointer";
  return level.name == "pointee" ? "contents" : "strings";
}

void PrintArguments(const SensitiveSite& site, std::ostream& out) {
  for (const GradedArgument& argument : site.arguments) {
    const std::string lead =
        Padded(fmt::format("    {} {}", argument.position, argument.name), kGradeColumn);
    if (argument.levels.size() == 1) {
      PrintWrapped(out, lead, Describe(argument, argument.levels.front()), 2);
      continue;
    }
    out << lead << GradeName(argument.grade()) << '\n';
    for (const Level& level : argument.levels) {
      PrintWrapped(out, Padded("        " + std::string(LabelOf(level)), kGradeColumn),
                   Describe(argument, level), 2);
    }
  }
  if (!site.arguments.empty() || (site.call != nullptr && site.Parameters().empty())) return;
  if (!site.is_compiled) {
    out << "    arguments unchecked: "
        << (site.wrapper.empty() ? "it is written in assembly" : "bastion-cc did not compile it")
        << '\n';
  } else if (site.is_in_files_set()) {
    out << "    arguments unchecked: link with -fbastion-track-files\n";
  }
}

void PrintEnclosing(const EnclosingFunction& enclosing, std::ostream& out) {
  std::string title = Printable(enclosing.function);
  if (!enclosing.is_reachable) title += ", which is not reachable";
  if (enclosing.is_address_taken) title += ", whose address is taken";
  PrintWrapped(out, "    in ", title);
  const size_t shown = std::min(enclosing.callers.size(), kMaxCallersShown);
  for (const Caller& caller : std::span(enclosing.callers).first(shown)) {
    const std::string how = caller.edge == Edge::kDirect ? "directly" : "by pointer";
    PrintWrapped(out, "      called ", how + " from " + Place(caller.where));
  }
  if (shown < enclosing.callers.size()) {
    out << "      and from " << enclosing.callers.size() - shown << " more; --json lists them\n";
  }
  if (enclosing.untyped_callers != 0) {
    out << "      may be called by a pointer of unknown type from " << enclosing.untyped_callers
        << (enclosing.untyped_callers == 1 ? " place\n" : " places\n");
  }
}

void PrintSite(const ProgramGraph& graph, const SensitiveSite& site, std::ostream& out) {
  std::string title(site.call != nullptr ? site.call->name : "a call by number");
  if (site.wrapper != title)
    title += " through " + (site.wrapper.empty() ? "a syscall instruction" : site.wrapper);
  title += (site.is_indirect ? ", by pointer, in " : " in ") + Place(site.where);
  out << '\n';
  PrintWrapped(out, "  ", title, kGradeColumn);
  PrintArguments(site, out);
  for (const EnclosingFunction& enclosing : FindEnclosingFunctions(graph, site))
    PrintEnclosing(enclosing, out);
}

void PrintLegend(const Module& program, std::ostream& out) {
  out << "\nThe grade of an argument says where a change to it is caught\n"
         "  constant   always\n"
         "  tracked    anywhere between the program's own constants and the call\n"
         "  input      anywhere between the named place, where it came in, and the call\n"
         "  partial    only from the named place on, or except in the named memory\n"
         "  unchecked  never, for the reason given\n";
  if (program.facts() != nullptr && !LogsDamage(program.facts())) {
    out << "  A grade with * holds only while no other code uses this program's exports.\n";
  }
}

void PrintExposedMemory(const Module& program, std::ostream& out) {
  if (program.facts() == nullptr) return;
  std::set<std::string> names;
  for (const facts::ExposedMemory* memory : Items(program.facts()->exposed()))
    names.insert(Printable(TextOf(memory->name())));
  if (names.empty()) return;
  out << "\nTracked memory that plugins may reach: " << names.size()
      << "\n  It is no longer compared once a plugin from another compiler is loaded that can "
         "write it.\n";
  for (const std::string& name : names) PrintWrapped(out, "    ", name, 2);
}

void PrintUntrackedCode(const Module& program, std::ostream& out) {
  if (program.facts() == nullptr || Items(program.facts()->untracked()).size() == 0) return;
  out << "\nCode without argument tracking: " << program.facts()->untracked()->size()
      << "\n  Its own calls' arguments are unchecked, and so is memory that it may write.\n";
  for (const auto* line : Items(program.facts()->untracked()))
    PrintWrapped(out, "    ", Printable(TextOf(line)), 2);
}

void PrintCalls(std::string_view title, const SyscallSet& calls, std::ostream& out) {
  if (calls.none()) return;
  const SyscallSet in_default = *CallsNamed("@default");
  std::vector<std::string> names = SyscallNames(calls & ~in_default);
  for (const std::string& name : SyscallNames(calls & in_default)) names.push_back(name + "*");
  std::ranges::sort(names);
  out << "  " << title << " (" << names.size() << ")\n";
  PrintWrapped(out, "    ", Join(names, " "));
}

void PrintFigures(std::string_view title, std::span<const Figure> figures, std::ostream& out) {
  out << '\n' << title << '\n' << std::fixed << std::setprecision(2);
  for (const Figure& figure : figures) {
    out << "  " << std::left << std::setw(34) << figure.label << std::right;
    std::visit([&](auto value) { out << std::setw(10) << value << '\n'; }, figure.value);
  }
}

void PrintGrades(std::string_view label, const GradeCounts& grades, std::ostream& out) {
  out << fmt::format("  {:12}", label);
  for (const facts::Grade grade : kGrades) out << fmt::format("{:11}", grades.of(grade));
  out << fmt::format("{:14.1f}%{:14.1f}%\n", 100 * grades.ShareAtLeast(facts::Grade::Input),
                     100 * grades.ShareAtLeast(facts::Grade::Partial));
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
  std::string title =
      Printable(program.name()) + ": policy version " + std::to_string(program.policy()->version());
  if (program.map_source() == MapSource::kDerivedPolicy) {
    title += "; derived from its machine code";
  } else if (program.facts() == nullptr) {
    title += "; bastion-cc linked it but compiled none of it";
  }
  PrintWrapped(out, "", title, 2);
}

}  // namespace

void ShowAsText(const ProgramGraph& graph, std::span<const SensitiveSite> sites, bool with_files,
                std::ostream& out) {
  PrintTitle(graph.program(), out);
  out << "\nModules\n";
  for (const ModulePtr& module : graph.modules()) {
    PrintWrapped(out, Padded("  " + std::string(NameOf(module->map_source())), kGradeColumn + 1),
                 Printable(module->name()));
  }
  PrintLegend(graph.program(), out);
  const size_t hidden =
      with_files ? 0 : std::ranges::count_if(sites, &SensitiveSite::is_in_files_set);
  out << "\nSensitive sites: " << sites.size() - hidden;
  if (hidden != 0) out << " (--files adds " << hidden << " in @files)";
  out << '\n';
  for (const SensitiveSite& site : sites) {
    if (with_files || !site.is_in_files_set()) PrintSite(graph, site, out);
  }
  PrintExposedMemory(graph.program(), out);
  PrintUntrackedCode(graph.program(), out);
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
  PrintFigures("Instrumentation", statistics.instrumentation, out);
  PrintFigures("With its libraries", statistics.graph, out);
  PrintFigures("Argument coverage, in @default and @files", statistics.coverage, out);
  PrintArgumentCounts("@default", statistics.default_set, out);
  PrintArgumentCounts("@files", statistics.files_set, out);
  PrintFigures("Flow (SFIP's Table 2)", statistics.flow, out);
  PrintFigures("Origins (SFIP's Table 3)", statistics.origins, out);
}

}  // namespace bastion::tool
