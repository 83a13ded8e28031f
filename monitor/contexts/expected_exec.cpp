#include "monitor/contexts/expected_exec.h"

#include <paths.h>
#include <sys/syscall.h>

#include <algorithm>

#include "monitor/contexts/pointee.h"

namespace bastion::monitor {
namespace {

const Parameter& ExecveParameter(unsigned position) {
  return FindSensitiveCall(SYS_execve)->parameters[position];
}

// Nothing if the kernel will refuse the argument.
std::optional<Strings> ReadStrings(const Syscall& call, unsigned position, Memory& memory) {
  const ProcessAddress address(call.arguments[position]);
  if (position != 0 && address.value() == 0) return Strings();
  const auto pointee = ReadPointee(memory, ExecveParameter(position), address, 0);
  if (!pointee || pointee->oversized) return std::nullopt;
  return position == 0 ? Strings{pointee->text()} : pointee->texts();
}

Verdict Compare(unsigned position, const std::optional<Strings>& expected, const Strings& actual) {
  if (!expected || *expected == actual) return {};
  const auto [wanted, found] = std::ranges::mismatch(*expected, actual);
  return Verdict::Changed({position + 1, ExecveParameter(position).name,
                           wanted != expected->end() ? *wanted : "(no more strings)",
                           found != actual.end() ? *found : "(no more strings)", true});
}

bool NamesProgram(const ExpectedExec& exec, const std::string& path) {
  if (!exec.path || path == *exec.path) return true;
  return exec.searches_path && exec.path->find('/') == std::string::npos &&
         path.ends_with("/" + *exec.path);
}

// A file without "#!" is tried again as "/bin/sh FILE", with the rest of its arguments.
bool IsScriptFallback(const ExpectedExec& exec, const std::string& path, const Strings& argv) {
  if (!exec.searches_path || path != _PATH_BSHELL || argv.size() < 2 || argv[0] != _PATH_BSHELL ||
      !NamesProgram(exec, argv[1])) {
    return false;
  }
  if (!exec.argv) return true;
  const auto rest = std::span(*exec.argv).subspan(exec.argv->empty() ? 0 : 1);
  return std::ranges::equal(rest, std::span(argv).subspan(2));
}

Verdict CheckShellCommand(const std::string& command, const Strings& argv) {
  // Newer C libraries end the shell's options before the command.
  const bool ends_options = argv.size() > 3 && argv[2] == "--";
  return Compare(
      1, ends_options ? Strings{"sh", "-c", "--", command} : Strings{"sh", "-c", command}, argv);
}

}  // namespace

Faults CheckExec(const ExpectedExec& exec, const Syscall& execve, Memory& memory) {
  const auto paths = ReadStrings(execve, 0, memory);
  const auto argv = ReadStrings(execve, 1, memory);
  if (!paths || !argv) return {};
  const std::string& path = paths->front();
  Faults faults;
  if (exec.shell_command) {
    faults.Add(Compare(0, Strings{_PATH_BSHELL}, *paths));
    faults.Add(CheckShellCommand(*exec.shell_command, *argv));
    return faults;
  }
  if (!IsScriptFallback(exec, path, *argv)) {
    if (!NamesProgram(exec, path)) faults.Add(Compare(0, Strings{*exec.path}, *paths));
    faults.Add(Compare(1, exec.argv, *argv));
  }
  const auto envp = exec.envp ? ReadStrings(execve, 2, memory) : std::nullopt;
  if (envp) faults.Add(Compare(2, exec.envp, *envp));
  return faults;
}

}  // namespace bastion::monitor
