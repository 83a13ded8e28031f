// bastion-monitor: runs a protected program, and checks its sensitive system calls.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <optional>

#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "metadata/module/libraries.h"
#include "metadata/rules/warnings.h"
#include "monitor/config/options.h"
#include "monitor/control/control_socket.h"
#include "monitor/fast_path/tokens.h"
#include "monitor/rules/rule_book.h"
#include "monitor/seccomp/filter.h"
#include "monitor/sys/exit_status.h"
#include "monitor/sys/proc_files.h"
#include "monitor/trace/detach.h"
#include "monitor/trace/launch.h"
#include "monitor/trace/origin_coverage.h"
#include "monitor/trace/shadow_stack.h"
#include "monitor/trace/tracer.h"

namespace bastion::monitor {
namespace {

// No file of the monitor's may take the place of a stream that was closed. The program still finds
// the stream closed.
void FillClosedStreams() {
  UniqueFd filler;
  do {
    filler.Release();
    filler.Reset(open("/dev/null", O_RDWR | O_CLOEXEC));
  } while (filler && filler.get() <= STDERR_FILENO);
}

// The command may be the loader, with the program among its arguments. If not, `loader` is empty.
LoaderCommand DescribeStart(const std::string& path, const Options& options) {
  if (!IsLoader(OpenForReading(path).get())) return {.program = path};
  std::optional<LoaderCommand> command = ParseLoaderCommand(options.command);
  if (!command)
    throw Failure(path + " is the loader, and is not given the path of a program to run");
  if (!options.keys.empty()) {
    throw Failure("--key cannot vouch for a program that " + path +
                  " starts, since its file stays writable; run the program itself");
  }
  command->loader.front() = path;
  return *command;
}

ModulePtr LoadProgram(ModuleCache& modules, const std::string& path) {
  const UniqueFd file = OpenForReading(path);
  try {
    return modules.FirstProgram(file.get(), path);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotElf) throw;
    throw Error(error.kind(), error.what() + std::string("; the monitor runs only programs that "
                                                         "were built with bastion-cc, or whose "
                                                         "policy was derived"));
  }
}

// The filter has to be there before the loader runs, so it is made for the libraries that the
// loader says it will choose. The contexts go by those that it really maps.
GraphPtr ExpectedGraph(ModuleCache& modules, const LoaderCommand& start) {
  // A program names its loader, so any signature must be verified before that is asked.
  const ModulePtr program = LoadProgram(modules, start.program);
  const auto libraries = ListLibraries(program->image(), start.program, start.loader);
  return modules.Graph(modules.LoadAtStartup(program, libraries), 0);
}

// Lets the tracer run, and writes the summary however that ends.
int Follow(Session& session, pid_t first, std::optional<Detachment>& detachment,
           std::optional<ControlSocket>& control) {
  const auto on_outlived = [&](int status) {
    if (!detachment && !session.options.same_pid) return;
    if (GiveUpErrorPipe()) session.reporter.SwitchToSyslog();
    if (detachment) detachment->Release(status);
  };
  const auto on_finished = [&](int status) {
    control.reset();
    session.reporter.Summarize(status, session.shadow_stack);
  };
  try {
    return Tracer(session, first, {on_outlived, [&] { control.reset(); }, on_finished}).Run();
  } catch (const std::exception& error) {
    session.tasks.KillAll();
    session.reporter.Say(Printable(error.what()));
    on_finished(kStatusFailure);
    return kStatusFailure;
  }
}

std::optional<RuleBook> LoadRules(Options& options, const OperatorFiles& files,
                                  const ProgramGraph& graph) {
  std::optional<rules::RuleSet> set = files.ParseRules(options);
  if (!set) return std::nullopt;
  rules::RequireFunctions(*set, graph.modules());
  options.sensitive |= set->sensitive;
  return RuleBook(std::move(*set));
}

void AnnounceStart(Session& session, pid_t first, const ProgramGraph& graph) {
  const std::string& program = graph.program().name();
  session.reporter.Start(
      first, {{"program", program}, {"mode", session.enforcer.audits() ? "audit" : "enforce"}});
  if (!session.rules) return;
  for (const std::string& warning :
       rules::ProgramWarnings(session.rules->set(), {program, graph.reachable_syscalls()})) {
    session.reporter.Say(warning);
  }
}

int Run(Options options) {
  FilterSettings settings{.allow_io_uring = options.allow_io_uring};
  if (options.fast) options.fast_tokens = ChooseTokenPlace(options.fast_tokens);
  const Launcher launcher;
  FillClosedStreams();
  const std::string path = FindProgram(options.command.front());
  const OperatorFiles files = OperatorFiles::Read(options);
  static ModuleCache modules(files.ReadPolicies(options));  // Static, so that it is never freed.
  const LoaderCommand start = DescribeStart(path, options);
  const GraphPtr expected = ExpectedGraph(modules, start);
  std::optional<RuleBook> rules = LoadRules(options, files, *expected);
  if (rules) settings.ruled = rules->set().calls;
  settings.fast_calls = FastCalls(options) & ~settings.ruled;
  settings.fast_tokens = DrawTokens(settings.fast_calls);
  const SyscallSet unchecked = UncheckedCalls(options, expected->reachable_syscalls());
  const Tunables tunables = Tunables::FromEnvironment();
  const ShadowStack shadow_stack = PlanShadowStack(options.cet, *expected, tunables);
  Launch launch{.path = path, .command = options.command};
  if (shadow_stack.requested) {
    launch.tunables = tunables.WithShadowStack(options.cet == CetMode::kAuto);
  }
  if (!DefersFilter(options, unchecked)) launch.filter = BuildFilter(unchecked, settings);
  std::optional<ControlSocket> control;
  if (options.control) control.emplace(*options.control);
  Reporter reporter(options.report, options.log);
  if (options.fast)
    reporter.counts().fast_tokens = options.fast_tokens == TokenPlace::kGate ? "gate" : "table";

  // Nothing may be reported before the last fork, since reporting can start a thread.
  std::optional<Detachment> detachment;
  // Processes that are left alone may outlive the server, and their filter still needs a tracer.
  const bool leaves_alone = rules && !rules->set().leave_alone.empty();
  if (options.detach || (leaves_alone && !options.same_pid)) detachment.emplace();
  const pid_t first =
      options.same_pid ? launcher.StartInPlace(launch) : launcher.StartAsChild(launch);
  if (detachment) Detachment::LeaveSession();
  Session session{options, settings, std::move(rules), modules, reporter, shadow_stack};
  session.tasks.AddFirst(first, unchecked);
  AnnounceStart(session, first, *expected);
  if (control) {
    control->Serve(session,
                   Reloader(options, files, expected, unchecked, detachment || options.same_pid));
  }
  return Follow(session, first, detachment, control);
}

}  // namespace
}  // namespace bastion::monitor

int main(int argc, char** argv) {
  namespace monitor = bastion::monitor;
  try {
    const auto options = monitor::ParseOptions({argv + 1, argv + argc});
    if (!options) return 0;
    // A background job may still be using static objects, and freeing them would only take time.
    _exit(monitor::Run(*options));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bastion: %s\n", bastion::Printable(error.what()).c_str());
    const auto* failure = dynamic_cast<const monitor::Failure*>(&error);
    return failure != nullptr ? failure->status() : monitor::kStatusFailure;
  }
}
