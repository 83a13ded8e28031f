#include "monitor/stack/module_cache.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "metadata/base/error.h"
#include "metadata/module/libraries.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

constexpr size_t kIdleModules = 64;
constexpr size_t kGraphs = 32;
// A start with a hundred plugins needs as many small graphs. Those are kept while they are in use.
constexpr size_t kFunctionsInFurtherGraphs = 3'000'000;
constexpr size_t kLargestCopy = size_t{32} << 20;
// Below these sizes the work takes some 20 ms at most. A program comes with its map.
constexpr off_t kLargeLibrary = off_t{256} << 10;
constexpr off_t kLargeProgram = off_t{8} << 20;
constexpr size_t kFunctionsInLargeGraph = 40'000;
// A server whose short-lived children each load a library should not have it analysed each time.
constexpr std::chrono::seconds kReleasePeriod{30};

size_t CountFunctions(std::span<const ModulePtr> modules) {
  size_t functions = 0;
  for (const ModulePtr& module : modules) functions += module->function_count();
  return functions;
}

bool IsCopied(const ElfImage& image, bool late) {
  return late && image.bytes().size() <= kLargestCopy;
}

ElfImage ReadLibrary(int fd, const std::string& name, bool late) {
  ElfImage image = ElfImage::FromFd(fd, name);
  if (IsCopied(image, late)) return ElfImage::FromBytes(image.bytes(), name);
  return image;
}

// Checks need few of the pages that loading has read, and the kernel brings those back.
void DropFilePages(const ElfImage& image) {
  madvise(const_cast<uint8_t*>(image.bytes().data()), image.bytes().size(), MADV_DONTNEED);
}

}  // namespace

ModuleCache::FileIdentity ModuleCache::IdentityOf(int fd, const std::string& name) {
  struct stat status{};
  if (fstat(fd, &status) != 0) throw SystemError("cannot read " + name);
  return {status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

CodePtr ModuleCache::Find(const LoadKey& key) {
  const auto found = std::ranges::find(modules_, key.first, &CachedModule::file);
  const bool is_program = key.second.has_value();
  if (found == modules_.end() || (is_program && !found->code->module()->policy())) return nullptr;
  found->was_idle = false;
  modules_.splice(modules_.begin(), modules_, found);
  return found->code;
}

// Processes share one module of a file, and so its graphs, even if each had it authenticated.
CodePtr ModuleCache::Remember(const LoadKey& key, CodePtr code, bool is_large) {
  if (CodePtr known = Find(key)) return known;
  modules_.push_front({key.first, code, is_large});
  size_t idle = 0;
  modules_.remove_if([&](const CachedModule& each) {
    return each.code.use_count() == 1 && ++idle > kIdleModules;
  });
  if (is_large) ScheduleRelease();
  return code;
}

void ModuleCache::ReplacePolicies(PolicyStore policies) {
  policies_ = std::make_shared<PolicyStore>(std::move(policies));
  modules_.remove_if([](const CachedModule& each) {
    const Policy* policy = each.code->module()->policy();
    return policy != nullptr && policy->derivation() != nullptr;
  });
}

CodePtr ModuleCache::Program(int fd, const std::string& name, uint64_t process) {
  const LoadKey key{IdentityOf(fd, name), process};
  if (const auto done = loaded_.find(key); done != loaded_.end()) {
    if (done->second.failure) std::rethrow_exception(done->second.failure);
    return done->second.code;
  }
  if (CodePtr known = Find(key)) {
    // A running program's file cannot be written, so what is verified here is what runs.
    if (policies_->authenticates()) policies_->Authenticate(ElfImage::FromFd(fd, name));
    return known;
  }
  return Remember(key, std::make_shared<CodeIndex>(policies_->Load(ElfImage::FromFd(fd, name))),
                  false);
}

ModulePtr ModuleCache::FirstProgram(int fd, const std::string& name) {
  const ModulePtr program = policies_->Load(ElfImage::FromFd(fd, name), Verifying::kOnFirstUse);
  return Remember({IdentityOf(fd, name), 0}, std::make_shared<CodeIndex>(program), false)->module();
}

CodePtr ModuleCache::Load(int fd, const std::string& name, const Module& program, bool copy) {
  const LoadKey key{IdentityOf(fd, name), std::nullopt};
  if (const auto done = loaded_.find(key); done != loaded_.end()) {
    if (done->second.failure) std::rethrow_exception(done->second.failure);
    return done->second.code;
  }
  if (CodePtr known = Find(key)) return known;
  const ModulePtr library = policies_->LoadLibrary(ReadLibrary(fd, name, copy), program).module;
  return Remember(key, std::make_shared<CodeIndex>(library), false);
}

CodePtr ModuleCache::Library(int fd, const std::string& name, const Module& program) {
  return Load(fd, name, program, false);
}

CodePtr ModuleCache::LateLibrary(int fd, const std::string& name, const Module& program) {
  return Load(fd, name, program, true);
}

CodePtr ModuleCache::Vdso() {
  if (vdso_) return vdso_;
  std::optional<ElfImage> image = OwnVdso();
  if (image) vdso_ = std::make_shared<CodeIndex>(Module::Load(std::move(*image), nullptr));
  return vdso_;
}

std::vector<ModulePtr> ModuleCache::LoadAtStartup(const ModulePtr& program,
                                                  const std::vector<std::string>& libraries) {
  std::vector<CachedModule> loaded(libraries.size());
  ForEachOnAllCores(libraries.size() + 1, [&](size_t task) {
    if (task == 0) return static_cast<void>(Vdso());
    const UniqueFd file = OpenForReading(libraries[task - 1]);
    const std::string name = PathOf(file.get());
    const ModulePtr library =
        policies_->LoadLibrary(ElfImage::FromFd(file.get(), name), *program, Verifying::kOnFirstUse)
            .module;
    // Decompressing a large map later would stall every process.
    if (!IsQuickToBuild({&library, 1})) library->code();
    loaded[task - 1] = {IdentityOf(file.get(), name), std::make_shared<CodeIndex>(library)};
  });
  std::vector<ModulePtr> members{program};
  if (vdso_) members.push_back(vdso_->module());
  for (const CachedModule& each : loaded)
    members.push_back(Remember({each.file, std::nullopt}, each.code, false)->module());
  return members;
}

ModuleCache::GraphKey ModuleCache::KeyOf(std::span<const ModulePtr> modules, size_t late) {
  std::vector<const Module*> members;
  for (const ModulePtr& module : modules) members.push_back(module.get());
  std::sort(members.begin() + 1, members.end() - late);
  return {std::move(members), late};
}

GraphPtr ModuleCache::FindGraph(const GraphKey& key) {
  const auto found = std::ranges::find(graphs_, key, &CachedGraph::key);
  if (found == graphs_.end()) return nullptr;
  found->was_idle = false;
  graphs_.splice(graphs_.begin(), graphs_, found);
  return found->graph;
}

GraphPtr ModuleCache::RememberGraph(GraphKey key, GraphPtr graph) {
  graphs_.push_front({std::move(key), graph, CountFunctions(graph->modules())});
  size_t rank = 0;
  size_t further = 0;
  graphs_.remove_if([&](const CachedGraph& each) {
    return ++rank > kGraphs && (further += each.functions) > kFunctionsInFurtherGraphs;
  });
  if (graphs_.size() > kGraphs) ScheduleRelease();
  return graph;
}

GraphPtr ModuleCache::Graph(std::span<const ModulePtr> modules, size_t late) {
  GraphKey key = KeyOf(modules, late);
  if (GraphPtr known = FindGraph(key)) return known;
  return RememberGraph(std::move(key),
                       ProgramGraph::Create(modules.front(), modules.subspan(1), late));
}

GraphPtr ModuleCache::EarlierStartup(const Module& program, const Module& loader) const {
  const auto found = std::ranges::find_if(graphs_, [&](const CachedGraph& each) {
    const auto& [members, late] = each.key;
    return late == 0 && members.front() == &program && each.graph->Contains(loader);
  });
  return found != graphs_.end() ? found->graph : nullptr;
}

bool ModuleCache::IsReady(const LoadKey& key) {
  const bool is_program = key.second.has_value();
  if (std::get<2>(key.first) < (is_program ? kLargeProgram : kLargeLibrary)) return true;
  return loaded_.contains(key) || (Find(key) && !(is_program && policies_->authenticates()));
}

// False if there is no descriptor or thread to spare. The tracing thread then does the work.
bool ModuleCache::StartLoad(const LoadKey& key, int fd, std::function<Loaded(int fd)> load) {
  if (loading_.contains(key)) return true;
  const auto file = std::make_shared<UniqueFd>(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  const auto work = [this, key, file, load = std::move(load), policies = policies_] {
    Loaded loaded;
    try {
      loaded = load(file->get());
    } catch (...) {
      loaded.failure = std::current_exception();
    }
    return [this, key, policies, loaded = std::move(loaded)]() mutable {
      loading_.erase(key);
      // After a reload, a program is judged again by the new keys and policies.
      if (key.second && policies != policies_) return;
      if (loaded.code) loaded.code = Remember(key, loaded.code, true);
      loaded_[key] = std::move(loaded);
    };
  };
  if (!*file || !jobs_.Start(work)) return false;
  loading_.insert(key);
  return true;
}

bool ModuleCache::PrepareProgram(int fd, const std::string& name, uint64_t process) {
  const LoadKey key{IdentityOf(fd, name), process};
  return IsReady(key) || !StartLoad(key, fd, [name, policies = policies_](int file) {
           const ModulePtr program = policies->Load(ElfImage::FromFd(file, name));
           Loaded loaded{std::make_shared<CodeIndex>(program)};
           DropFilePages(program->image());
           return loaded;
         });
}

bool ModuleCache::IsLibraryReady(int fd) {
  return IsReady({IdentityOf(fd, "a library"), std::nullopt});
}

bool ModuleCache::PrepareLibrary(int fd, const ModulePtr& program, bool late, pid_t pid) {
  const std::string name = PathOf(fd);
  const LoadKey key{IdentityOf(fd, name), std::nullopt};
  return IsReady(key) || !StartLoad(key, fd, [=, policies = policies_](int file) {
           const auto [library, why] =
               policies->LoadLibrary(ReadLibrary(file, name, late), *program);
           Loaded loaded{std::make_shared<CodeIndex>(library)};
           if (library->map_source() == MapSource::kAnalysis) loaded.analysed = {pid, name, why};

           if (!IsCopied(library->image(), late)) DropFilePages(library->image());
           return loaded;
         });
}

bool ModuleCache::IsQuickToBuild(std::span<const ModulePtr> graph) {
  return CountFunctions(graph) < kFunctionsInLargeGraph;
}

bool ModuleCache::PrepareGraph(std::span<const ModulePtr> modules, size_t late) {
  if (IsQuickToBuild(modules)) return true;
  const GraphKey key = KeyOf(modules, late);
  if (FindGraph(key) || built_.contains(key)) return true;
  if (building_.contains(key)) return false;

  const auto work = [this, key, late, members = std::vector(modules.begin(), modules.end())] {
    GraphPtr graph;
    try {
      graph = ProgramGraph::Create(members.front(), std::span(members).subspan(1), late);
    } catch (...) {
      graph = nullptr;  // Graph will meet the error again, where it can be reported.
    }
    return [this, key, graph] {
      built_.insert(building_.extract(key));
      if (graph) RememberGraph(key, graph);
    };
  };
  if (!jobs_.Start(work)) return true;
  building_.insert(key);
  return false;
}

std::vector<ModuleCache::Analysed> ModuleCache::FinishJobs(const std::function<void()>& retry) {
  jobs_.Complete();
  retry();
  std::vector<Analysed> analysed;
  for (auto& [key, loaded] : std::exchange(loaded_, {})) {
    if (loaded.analysed) analysed.push_back(std::move(*loaded.analysed));
  }
  built_.clear();
  return analysed;
}

void ModuleCache::ScheduleRelease() {
  if (is_release_scheduled_) return;
  is_release_scheduled_ = jobs_.Start([this] {
    std::this_thread::sleep_for(kReleasePeriod);
    return [this] {
      is_release_scheduled_ = false;
      ReleaseIdle();
    };
  });
}

void ModuleCache::ReleaseIdle() {
  size_t rank = 0;
  size_t released = graphs_.remove_if(
      [&](CachedGraph& each) { return ++rank > kGraphs && std::exchange(each.was_idle, true); });
  released += modules_.remove_if([&](CachedModule& each) {
    const bool is_idle = each.is_large && each.code.use_count() == 1;
    if (!std::exchange(each.was_idle, is_idle) || !is_idle) return false;
    graphs_.remove_if(
        [&](const CachedGraph& cached) { return cached.graph->Contains(*each.code->module()); });
    return true;
  });
  if (released != 0) malloc_trim(0);
  if (graphs_.size() > kGraphs || std::ranges::any_of(modules_, &CachedModule::is_large))
    ScheduleRelease();
}

}  // namespace bastion::monitor
