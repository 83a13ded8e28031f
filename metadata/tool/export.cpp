// bastion-policy export: the reachable system calls, as an allow-list for other enforcers, or
// their order as a drawing.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iostream>
#include <set>

#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "metadata/tool/commands.h"
#include "metadata/tool/output.h"

namespace bastion::tool {
namespace {

constexpr size_t kMaxDirectiveWidth = 96;

// The program's code does not name these: the execve that starts it, and the calls that the kernel
// makes on its behalf.
constexpr std::array kUnnamedCalls{"execve", "restart_syscall", "rt_sigreturn"};

// runc installs the filter before it has finished, so its own calls and those of Go's runtime must
// pass. Unless no-new-privileges is set, it still has to change user and drop capabilities.
constexpr std::array kRuntimeCalls{
    "capget",     "capset",     "chdir",  "close",       "epoll_ctl", "epoll_pwait",
    "faccessat2", "fchown",     "fcntl",  "fstat",       "fstatfs",   "futex",
    "getcwd",     "getdents64", "getpid", "getppid",     "nanosleep", "newfstatat",
    "openat",     "prctl",      "read",   "sched_yield", "setgid",    "setgroups",
    "setresgid",  "setresuid",  "setuid", "tgkill",      "write"};

// The C library answers functions with these prefixes by loading the modules in nsswitch.conf.
constexpr auto kNameServicePrefixes = std::to_array<std::string_view>(
    {"getpw", "getgrnam", "getgrgid", "getgrent", "getgrouplist", "initgroups", "getsp",
     "getaddrinfo", "getnameinfo", "gethostby"});

void WarnAbout(const Module& module, const std::string& what) {
  std::cerr << "bastion-policy: warning: " << Printable(module.name() + " " + what) << '\n';
}

// What the reachable code of one module does that an allow-list cannot foresee.
struct Unforeseen {
  bool computes_numbers = false;
  bool loads_plugins = false;
  bool uses_name_service = false;
};

Unforeseen FindUnforeseen(const ProgramGraph& graph, const Module& module) {
  const CodeMap& code = module.code();
  Unforeseen found;
  const auto note = [&](const code::Target& target) {
    if (target.kind() != code::TargetKind::Import) return;
    const std::string_view name = code.Text(code.imports()[target.index()].name());
    found.loads_plugins |= name == "dlopen" || name == "dlmopen";
    found.uses_name_service |= std::ranges::any_of(
        kNameServicePrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
  };
  for (const code::Target& target : code.data_takes()) note(target);
  for (uint32_t object = 0; object < code.object_count(); ++object) {
    for (const code::Target& target : code.TakesOfObject(object)) note(target);
  }
  for (FunctionIndex index = 0; index < code.functions().size(); ++index) {
    if (graph.ReachOf({&module, index}) != Reach::kReachable) continue;
    found.computes_numbers |= code.Has(index, code::FunctionFlag::OpenSyscall);
    if (code.Has(index, code::FunctionFlag::Stub)) continue;
    for (const code::Transfer& call : code.CallsOf(index)) note(call.target());
    for (const code::Transfer& jump : code.JumpsOf(index)) note(jump.target());
    for (const code::Target& target : code.TakesOf(index)) note(target);
  }
  return found;
}

// The strings in a module's constant data that look like the name of a shared library.
std::set<std::string> LibraryNamesIn(const ElfImage& image) {
  const auto is_in_name = [](uint8_t byte) {
    return std::isalnum(byte) != 0 || std::string_view("/._+-").find(byte) != std::string::npos;
  };
  std::set<std::string> names;
  for (const Segment& segment : image.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_W) != 0) continue;
    std::string word;
    for (const uint8_t byte : image.BytesFrom(segment.memory.start)) {
      if (byte != 0) {
        word += is_in_name(byte) ? static_cast<char>(byte) : ' ';
        continue;
      }
      const std::string_view stem(word.data(), word.find_last_not_of(".0123456789") + 1);
      if (stem.size() > 3 && stem.ends_with(".so") && word.find(' ') == std::string::npos) {
        names.insert(word);
      }
      word.clear();
    }
  }
  return names;
}

// What the policy knows of the paths that a module gives to dlopen.
struct PluginPaths {
  std::set<std::string> constant;
  bool is_complete = false;
};

PluginPaths FindPluginPaths(const Module& module) {
  PluginPaths paths;
  if (module.policy() == nullptr) return paths;
  bool has_computed_path = false;
  for (const SensitiveSite& site : FindSensitiveSites(module)) {
    if (site.wrapper != "dlopen") continue;
    const auto path = std::ranges::find(site.arguments, "path", &GradedArgument::name);
    if (path == site.arguments.end() || path->Values().empty()) {
      has_computed_path = true;
      continue;
    }
    paths.is_complete = true;
    for (const Level& level : path->levels) {
      for (const std::string_view text : level.strings) paths.constant.emplace(text);
    }
  }
  const std::vector<std::string_view> used = module.SymbolsUsed();
  paths.is_complete &= !has_computed_path && std::ranges::count(used, "dlmopen") == 0;
  return paths;
}

// The monitor judges an unforeseen call by its stack, but under an allow-list it just fails.
void WarnOfMissingCalls(std::span<const GraphPtr> graphs, const Options& options) {
  std::set<std::string> given;
  for (const std::string& path : options.libraries) given.insert(BaseName(path));
  for (const GraphPtr& graph : graphs) {
    for (const ModulePtr& module : graph->modules()) {
      given.insert({BaseName(module->name()), std::string(module->image().soname())});
    }
  }
  bool has_name_service = std::ranges::any_of(
      given, [](const std::string& name) { return name.starts_with("libnss_"); });
  const std::string remedy = ", whose calls the list may lack; name each plugin with --library";
  for (const GraphPtr& graph : graphs) {
    for (const ModulePtr& module : graph->modules()) {
      if (IsSystem(module->kind())) continue;
      const Unforeseen found = FindUnforeseen(*graph, *module);
      if (found.computes_numbers) {
        WarnAbout(*module, "computes system call numbers, which the list may lack");
      }
      if (found.uses_name_service && !std::exchange(has_name_service, true)) {
        WarnAbout(*module, "may load the NSS modules of /etc/nsswitch.conf" + remedy);
      }
      if (!found.loads_plugins) continue;
      const PluginPaths paths = FindPluginPaths(*module);
      std::set<std::string> names = paths.constant;
      if (!paths.is_complete) names.merge(LibraryNamesIn(module->image()));
      std::vector<std::string> missing;
      for (const std::string& name : names) {
        if (!given.contains(BaseName(name))) missing.push_back(name);
      }
      if (missing.empty() && !paths.is_complete && options.libraries.empty()) missing = {"plugins"};
      if (missing.empty()) continue;
      WarnAbout(*module,
                fmt::format("calls dlopen and may load {}{}", Join(missing, ", "), remedy));
    }
  }
}

// systemd merges these two settings with the unit's own, unless an empty value resets them first.
// Merged into a deny list, the names would be taken off that list, and so allow more.
void WriteSystemdFilter(const std::set<std::string>& allowed, std::ostream& out) {
  constexpr std::string_view kDirective = "SystemCallFilter=";
  out << "[Service]\nSystemCallArchitectures=\nSystemCallArchitectures=native\n"
      << "SystemCallErrorNumber=ENOSYS\n"
      << kDirective;
  size_t column = kMaxDirectiveWidth;
  for (const std::string& name : allowed) {
    const bool wraps = column + name.size() >= kMaxDirectiveWidth;
    out << (wraps ? "\n" + std::string(kDirective) : " ") << name;
    column = (wraps ? kDirective.size() : column + 1) + name.size();
  }
  out << '\n';
}

SyscallSet CallsToDraw(const std::vector<std::string>& names) {
  SyscallSet calls;
  for (const std::string& name : names) {
    const std::optional<SyscallSet> named = CallsNamed(name);
    if (!named)
      throw Error(ErrorKind::kDamaged,
                  "--calls: '" + name + "' is not a system call, @default or @all");
    calls |= *named;
  }
  return calls;
}

}  // namespace

void WriteExport(std::span<const GraphPtr> graphs, const Options& options, std::ostream& out) {
  if (options.format == "dot") {
    for (const GraphPtr& graph : graphs) DrawAutomaton(*graph, CallsToDraw(options.calls), out);
    return;
  }
  WarnOfMissingCalls(graphs, options);
  std::set<std::string> allowed(kUnnamedCalls.begin(), kUnnamedCalls.end());
  for (const GraphPtr& graph : graphs) {
    for (const std::string& name : SyscallNames(graph->reachable_syscalls())) {
      // Both formats take only names. A call that has none yet gives ENOSYS, as on an older kernel.
      if (!name.starts_with("syscall_")) allowed.insert(name);
    }
  }
  if (options.format == "systemd") return WriteSystemdFilter(allowed, out);
  allowed.insert(kRuntimeCalls.begin(), kRuntimeCalls.end());
  WriteOciProfile(std::vector(allowed.begin(), allowed.end()), out);
}

}  // namespace bastion::tool
