// bastion-policy: reads the policy in a program that was built with bastion-cc.
#include <CLI/CLI.hpp>
#include <iostream>
#include <string>

#include "metadata/libraries.h"
#include "metadata/text.h"
#include "metadata/tool/output.h"

namespace bastion::tool {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

struct Options {
  std::string path;
  bool json = false;
  bool with_files = false;
};

GraphPtr LoadGraph(const std::string& path) {
  const ModulePtr program = Module::LoadProtected(ElfImage::Open(path));
  return ProgramGraph::Create(program, LoadStartupLibraries(*program, path));
}

void Show(const Options& options) {
  const GraphPtr graph = LoadGraph(options.path);
  const std::vector<SensitiveSite> sites = FindSensitiveSites(graph->program());
  if (options.json) return ShowAsJson(*graph, sites, std::cout);
  ShowAsText(*graph, sites, options.with_files, std::cout);
}

void Stats(const Options& options) {
  const GraphPtr graph = LoadGraph(options.path);
  const Statistics statistics = Measure(*graph, FindSensitiveSites(graph->program()));
  (options.json ? StatsAsJson : StatsAsText)(graph->program(), statistics, std::cout);
}

CLI::App* AddCommand(CLI::App& app, const char* name, const char* description,
                     void (*run)(const Options&), Options& options) {
  CLI::App* command = app.add_subcommand(name, description);
  command->add_option("FILE", options.path, "A program or library built with bastion-cc")
      ->required();
  command->add_flag("--json", options.json, "Print one JSON document");
  return command->callback([run, &options] { run(options); });
}

int Fail(const std::string& message, int status) {
  std::cerr << "bastion-policy: " << Printable(message) << '\n';
  return status;
}

int Run(int argc, char** argv) {
  CLI::App app("Reads the policy in a program that was built with bastion-cc.", "bastion-policy");
  app.set_version_flag("--version", "bastion-policy " BASTION_VERSION);
  app.require_subcommand(0, 1);
  Options options;
  AddCommand(app, "show", "List the sensitive sites and the reachable system calls", Show, options)
      ->add_flag("--files", options.with_files, "Also list the sites in @files, as --json does");
  AddCommand(app, "stats", "Count call sites, instrumentation and argument grades", Stats, options);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(std::string(error.what()) + "; see bastion-policy --help", kBadUsage);
  }
  return std::cout.flush() ? 0 : Fail("cannot write the output", kFailure);
}

}  // namespace
}  // namespace bastion::tool

int main(int argc, char** argv) try {
  return bastion::tool::Run(argc, argv);
} catch (const std::exception& error) {
  return bastion::tool::Fail(error.what(), bastion::tool::kFailure);
}
