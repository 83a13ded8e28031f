// Modules and graphs, shared between processes and kept for a while after their last use.
//
// Making a large one would stall every process. So the tracer first calls a Prepare function, which
// starts that work in the background, and holds the thread that needs it until the work is done.
// A job only reads the parts of modules and graphs that never change.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "metadata/graph/program_graph.h"
#include "monitor/stack/code_index.h"
#include "monitor/stack/policy_store.h"
#include "monitor/sys/background_jobs.h"

namespace bastion::monitor {

class ModuleCache {
 public:
  // A large library whose machine code had to be analysed.
  struct Analysed {
    pid_t pid;  // The process that asked for it first.
    std::string library;
    std::string reason;
  };

  explicit ModuleCache(PolicyStore policies = {})
      : policies_(std::make_shared<PolicyStore>(std::move(policies))) {}
  ModuleCache(const ModuleCache&) = delete;
  ModuleCache& operator=(const ModuleCache&) = delete;

  // For the programs that start from now on. Those that are running keep their policies.
  void ReplacePolicies(PolicyStore policies);

  // All throw Error. A file that was replaced or rewritten on disk is another module.
  // `process` identifies the process that runs the program, as it did for PrepareProgram.
  CodePtr Program(int fd, const std::string& name, uint64_t process = 0);
  ModulePtr FirstProgram(int fd, const std::string& name);  // The one that the operator starts.
  CodePtr Library(int fd, const std::string& name, const Module& program);
  // Like Library, for one that dlopen loads. Once dlclose has let go of such a file it may be
  // overwritten, so the module is made from a copy.
  CodePtr LateLibrary(int fd, const std::string& name, const Module& program);
  CodePtr Vdso();  // Null if the kernel has none.
  // The program, the vDSO and the libraries at these paths, which are loaded on several cores.
  std::vector<ModulePtr> LoadAtStartup(const ModulePtr& program,
                                       const std::vector<std::string>& libraries);

  // `modules` starts with the program; the last `late` of them were loaded by dlopen.
  GraphPtr Graph(std::span<const ModulePtr> modules, size_t late);
  static bool IsQuickToBuild(std::span<const ModulePtr> graph);
  // A recent graph of the program's start-up that has this loader, or null.
  GraphPtr EarlierStartup(const Module& program, const Module& loader) const;

  // Each returns whether its counterpart above can be called now. If not, ask again once a job has
  // finished.
  bool PrepareProgram(int fd, const std::string& name, uint64_t process);
  bool PrepareLibrary(int fd, const ModulePtr& program, bool late, pid_t pid);
  bool PrepareGraph(std::span<const ModulePtr> modules, size_t late);
  bool IsLibraryReady(int fd);  // Like PrepareLibrary, but it starts nothing.

  BackgroundJobs& jobs() { return jobs_; }
  // Takes over the results of the jobs that have finished. Failures and signature checks count only
  // during `retry`, in which everyone who was waiting must ask again.
  std::vector<Analysed> FinishJobs(const std::function<void()>& retry);

  // Drops the large modules, with their graphs, that no process has used since the previous call,
  // and likewise the graphs that are too many. A timer calls it for as long as there are any.
  void ReleaseIdle();

 private:
  // Device, inode, size, and the time of the last change, which unlike mtime cannot be set back.
  using FileIdentity = std::tuple<dev_t, ino_t, off_t, time_t, long>;
  // With a program's file goes the process that it is loaded for.
  using LoadKey = std::pair<FileIdentity, std::optional<uint64_t>>;
  // The modules, and how many of them are late.
  using GraphKey = std::pair<std::vector<const Module*>, size_t>;

  struct CachedModule {
    FileIdentity file;
    CodePtr code;
    bool is_large = false;
    bool was_idle = false;
  };
  struct CachedGraph {
    GraphKey key;
    GraphPtr graph;
    size_t functions;
    bool was_idle = false;
  };
  struct Loaded {
    CodePtr code;
    std::exception_ptr failure;
    std::optional<Analysed> analysed;
  };

  static FileIdentity IdentityOf(int fd, const std::string& name);
  static GraphKey KeyOf(std::span<const ModulePtr> modules, size_t late);

  CodePtr Find(const LoadKey& key);
  CodePtr Remember(const LoadKey& key, CodePtr code, bool is_large);
  CodePtr Load(int fd, const std::string& name, const Module& program, bool copy);
  bool IsReady(const LoadKey& key);
  bool StartLoad(const LoadKey& key, int fd, std::function<Loaded(int fd)> load);
  GraphPtr FindGraph(const GraphKey& key);
  GraphPtr RememberGraph(GraphKey key, GraphPtr graph);
  void ScheduleRelease();

  std::shared_ptr<const PolicyStore> policies_;
  // The most recently used first.
  std::list<CachedModule> modules_;
  std::list<CachedGraph> graphs_;
  CodePtr vdso_;

  BackgroundJobs jobs_;
  std::set<LoadKey> loading_;
  std::set<GraphKey> building_;
  // These two are empty outside FinishJobs.
  std::map<LoadKey, Loaded> loaded_;
  std::set<GraphKey> built_;
  bool is_release_scheduled_ = false;
};

}  // namespace bastion::monitor
