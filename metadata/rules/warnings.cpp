#include "metadata/rules/warnings.h"

#include <elf.h>

#include <sys/syscall.h>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "metadata/base/sorted.h"
#include "metadata/base/text.h"

namespace bastion::rules {
namespace {

namespace fs = std::filesystem;

bool FileExists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Why no process can be running this file. Empty if one can.
std::string WhyNotAProgram(const fs::path& file) {
  std::error_code problem;
  const fs::file_status status = fs::status(file, problem);
  if (status.type() == fs::file_type::not_found) return "there is no such file";
  if (problem) return {};
  if (!fs::is_regular_file(status)) return "it is not a file; name each program";
  std::string magic(SELFMAG, '\0');
  std::ifstream stream(file);
  if (!stream || (stream.read(magic.data(), SELFMAG) && magic == ELFMAG)) return {};
  return "it is not an ELF program; for a script, name its interpreter";
}

// The files of this name beside the first program, in the working folder and in PATH.
std::vector<fs::path> FilesNamed(const std::string& name, const FirstProgram& first) {
  const char* search = std::getenv("PATH");
  std::vector<std::string> folders = Split(search != nullptr ? search : "", ':');
  folders.insert(folders.begin(), {fs::path(first.path).parent_path(),
                                   fs::path(ResolvedName(first.path)).parent_path(), "."});
  std::vector<fs::path> files;
  for (const std::string& folder : folders) {
    if (FileExists(fs::path(folder) / name)) files.push_back(fs::path(folder) / name);
  }
  return files;
}

// What is wrong with one value of `program`, to follow its name. Empty if nothing is.
std::string FaultOf(const ProgramName& program, const FirstProgram& first) {
  if (!first.path.empty() && program.Matches(ResolvedName(first.path))) return {};
  const std::vector<fs::path> files =
      program.is_path() ? std::vector<fs::path>{program.text} : FilesNamed(program.text, first);
  const bool has_wildcard = program.text.find_first_of("*?") != std::string::npos;
  if (has_wildcard && std::ranges::none_of(files, FileExists)) {
    return "cannot match: it takes no wildcards; list each program";
  }
  std::string why;
  for (const fs::path& file : files) {
    const std::string real = ResolvedName(file);
    why = program.Matches(real) ? WhyNotAProgram(file)
                                : file.string() + " is a link to " + real + "; give either path";
    if (why.empty()) break;
  }
  const bool starts_others =
      first.path.empty() || (first.reachable_calls & FamilyOf(SYS_execve).calls).any();
  if (why.empty() && !starts_others) {
    why = "the program is " + ResolvedName(first.path) + ", and it starts no other";
  }
  if (!why.empty()) return "cannot match: " + why;
  if (!files.empty() || first.path.empty()) return {};
  return "may never match: no such program is beside " + first.path + " or in PATH; give its path";
}

// Empty unless the part of the pattern before its first wildcard goes through a link.
std::string LinkFaultOf(const std::string& pattern) {
  const size_t wildcard = pattern.find_first_of("*?[\\");
  const std::string fixed =
      wildcard == std::string::npos ? pattern : pattern.substr(0, pattern.rfind('/', wildcard));
  if (!fixed.starts_with('/') || fixed.starts_with("/proc/self")) return {};
  const std::string real = ResolvedName(fixed);
  if (real == fixed) return {};
  return "cannot match while " + fixed + " leads to " + real + "; write the resolved path";
}

// A [[rule]] that names several calls is several rules, but is warned of once.
void AddWarning(const std::string& where, const std::string& subject, const std::string& fault,
                std::vector<std::string>& warnings) {
  const std::string warning = Printable(where + ": warning: " + subject + " " + fault);
  if (!fault.empty()) AppendOnce(warnings, warning);
}

}  // namespace

std::vector<std::string> ProgramWarnings(const RuleSet& set, const FirstProgram& first) {
  std::vector<std::string> warnings;
  for (const Rule& rule : set.rules) {
    for (const ProgramName& program : rule.programs) {
      AddWarning(set.Where(rule), "program '" + program.text + "'", FaultOf(program, first),
                 warnings);
    }
  }
  for (const ProgramName& program : set.leave_alone) {
    const std::string why = WhyNotAProgram(program.text);
    AddWarning(set.path, "leave_alone '" + program.text + "'",
               why.empty() ? why : "cannot match: " + why, warnings);
  }
  return warnings;
}

std::vector<std::string> LinkWarnings(const RuleSet& set) {
  std::vector<std::string> warnings;
  for (const Rule& rule : set.rules) {
    for (const Condition& condition : rule.conditions) {
      const auto* address = std::get_if<AddressTest>(&condition.test);
      const auto* test =
          address != nullptr ? &address->paths : std::get_if<PathTest>(&condition.test);
      if (test == nullptr) continue;
      for (const std::string& pattern : test->patterns) {
        AddWarning(set.Where(rule), "'" + pattern + "'", LinkFaultOf(pattern), warnings);
      }
    }
  }
  return warnings;
}

}  // namespace bastion::rules
