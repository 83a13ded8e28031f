// The monitor's own record of the code in one address space, and the graph of that code.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "metadata/format/grades.h"
#include "metadata/graph/program_graph.h"
#include "monitor/stack/code_index.h"
#include "monitor/stack/module_cache.h"
#include "monitor/sys/memory.h"
#include "monitor/sys/range_set.h"

namespace bastion::monitor {

struct LoadedModule {
  CodePtr code;
  LoadBias bias;
  bool late = false;        // Loaded by dlopen.
  ProcessRange text;        // From its first executable segment to its last.
  bool open_world = false;  // Other code may use its exports.
  LoweredGrades lowered;    // It only ever grows.

  const Module& module() const { return *code->module(); }
};

// Some of a module's grades no longer hold.
struct Lowering {
  const Module* module;
  // Unless the module is of policy version 1: the classes that have just been lowered, and the
  // path of the library that can write them, which is empty if that could not be analysed.
  ClassSet classes;
  std::string library;
};

class Layout {
 public:
  // The program comes first. A module replaces those that it overlaps.
  void Add(CodePtr code, LoadBias bias, bool late);
  // With `ld.so PROGRAM`, the program is known before the loader has mapped it.
  void AwaitProgram(CodePtr code) {
    program_ = code->module();
    awaited_program_ = std::move(code);
  }
  const CodePtr& awaited_program() const { return awaited_program_; }  // Null once it is mapped.
  // Executable memory that the program mapped and that is no module: a JIT's, say.
  void AddForeignCode(ProcessRange range) { foreign_.Add(range); }
  // Forgets all code there, since something else has been mapped over it.
  void Replace(ProcessRange range);
  // munmap runs without a stop, so this looks for the libraries that dlclose has removed.
  void DropUnloaded(Memory& memory);
  // Records that the program itself called dlopen, so other code may now use its exports. `chosen`
  // is the library, or null if that could not be analysed.
  void OpenWorld(const ModulePtr& chosen = nullptr);

  // Judges the modules that have come since the last call, and returns the grades that they lower.
  std::vector<Lowering> JudgePlugins();
  // Runs the analyses that JudgePlugins will need, and changes nothing.
  void AnalysePlugins() const;
  // Brings the graph up to date, and then does the same as JudgePlugins.
  std::vector<Lowering> Refresh(ModuleCache& cache);
  // Whether Refresh would be quick. If not, the cache builds the graph in the background.
  bool PrepareRefresh(ModuleCache& cache) const;
  // A server may load a hundred plugins in a row, and a full graph for each would take many
  // seconds. So for a few stops after a load, one with only some of them may serve. This counts
  // such a stop, and says whether graph() now is one that has the `needed` modules.
  bool PutOffRefresh(ModuleCache& cache, const std::set<const Module*>& needed);
  bool has_late_modules() const { return !late_.empty(); }
  uint64_t unload_count() const { return unload_count_; }
  bool stale() const { return stale_; }
  // Sets a graph to use until the first refresh, while only the loader's code runs.
  void SetFirstGraph(const GraphPtr& graph) { graph_ = startup_graph_ = graph; }

  const ProgramGraph& graph() const { return partial_graph_ ? *partial_graph_ : *graph_; }
  const SyscallSet& reachable_at_startup() const { return startup_graph_->reachable_syscalls(); }
  const Module& program() const { return *program_; }
  const std::vector<LoadedModule>& modules() const { return modules_; }
  const RangeSet& foreign_code() const { return foreign_; }
  // MADV_DONTFORK keeps generated code from a child, whose stack still has a return address in it.
  // That address was checked in the parent.
  void InheritReturn(ProcessAddress address) { inherited_return_ = address; }
  bool IsInheritedReturn(ProcessAddress address) const { return inherited_return_ == address; }
  const LoadedModule* ModuleWithCodeAt(ProcessAddress address) const;
  bool IsOpenWorld(const Module& module) const;
  LoweredGrades LoweredGradesOf(const Module& module) const;
  // The lowered classes of all modules together, since an entry does not say which module made it.
  ClassSet LoweredClasses() const;

  // Whether these bytes, found at this address, lie where a module cannot be written and are what
  // its file has there.
  bool IsConstant(ProcessAddress address, std::span<const uint8_t> bytes) const;

 private:
  // The program first, and the late modules last if they are wanted.
  std::vector<ModulePtr> Members(bool with_late) const;
  // The modules against which a host has yet to be judged.
  std::vector<ModulePtr> UnjudgedBy(const LoadedModule& host) const;
  void LowerClasses(LoadedModule& host, std::span<const ModulePtr> others,
                    std::vector<Lowering>& lowered) const;
  void MoveToGraph(const GraphPtr& graph);
  template <typename Predicate>
  void RemoveIf(Predicate predicate);

  ModulePtr program_;
  CodePtr awaited_program_;
  std::vector<LoadedModule> modules_;  // By address.
  std::vector<ModulePtr> late_;        // In the order of loading.
  std::vector<ModulePtr> unjudged_;
  // The libraries that came and went while a refresh was put off.
  std::vector<ModulePtr> never_in_graph_;
  unsigned stops_until_refresh_ = 0;
  // What the program itself asked dlopen for. An unloaded one stays until it has been judged.
  std::vector<ModulePtr> plugins_;
  std::optional<ProcessAddress> inherited_return_;
  RangeSet foreign_;
  GraphPtr graph_;
  GraphPtr partial_graph_;  // Null unless a refresh is being put off.
  GraphPtr startup_graph_;
  bool stale_ = false;
  uint64_t unload_count_ = 0;
  uint64_t unload_count_of_graph_ = 0;
  bool chose_code_ = false;
  bool loaded_foreign_plugin_ = false;  // dlopen loaded code that is no protected plugin.
  bool loaded_unknown_code_ = false;    // A library could not be analysed.
};

// Whether memory holds this module's headers where the bias says.
bool IsMappedAt(const Module& module, LoadBias bias, Memory& memory);

}  // namespace bastion::monitor
