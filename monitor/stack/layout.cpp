#include "monitor/stack/layout.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "metadata/base/sorted.h"
#include "metadata/module/plugin_writes.h"

namespace bastion::monitor {
namespace {

// Loading one library makes about ten, if every call stops.
constexpr unsigned kStopsWithoutRefresh = 64;

ProcessRange TextOf(const ElfImage& image, LoadBias bias) {
  LinkAddress start(UINT64_MAX);
  LinkAddress end;
  for (const Segment& segment : image.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
    start = std::min(start, segment.memory.start);
    end = std::max(end, segment.memory.end());
  }
  return start < end ? ProcessRange{bias.ToProcess(start), end - start} : ProcessRange{};
}

bool Holds(LinkRange range, LinkAddress address, size_t size) {
  return range.Contains(address) && size <= range.end() - address;
}

bool NamesLibrary(const ElfImage& image, std::string_view soname) {
  const Bytes bytes = image.BytesFrom(LinkAddress(image.DynamicValue(DT_STRTAB).value_or(0)));
  const std::string_view names(
      reinterpret_cast<const char*>(bytes.data()),
      std::min<uint64_t>(bytes.size(), image.DynamicValue(DT_STRSZ).value_or(0)));
  return !soname.empty() && names.find('\0' + std::string(soname) + '\0') != std::string_view::npos;
}

bool IsProtectedPlugin(const Module& module) {
  return module.facts() != nullptr && module.facts()->is_protected_plugin();
}

ProcessAddress TextStart(const LoadedModule& loaded) { return loaded.text.start; }

}  // namespace

bool IsMappedAt(const Module& module, LoadBias bias, Memory& memory) {
  constexpr size_t kCompared = 1024;  // The ELF header, the program headers and the build id.
  const Segment* first = module.image().FindSegment(PT_LOAD);
  if (first == nullptr) return false;
  Bytes expected = module.image().BytesFrom(first->memory.start);
  expected = expected.first(std::min(expected.size(), kCompared));
  std::array<uint8_t, kCompared> found;
  return memory.Read(bias.ToProcess(first->memory.start), found.data(), expected.size()) &&
         std::ranges::equal(expected, std::span(found).first(expected.size()));
}

template <typename Predicate>
void Layout::RemoveIf(Predicate predicate) {
  std::erase_if(modules_, [&](const LoadedModule& loaded) {
    if (!predicate(loaded)) return false;
    if (loaded.late) late_.erase(std::ranges::find(late_, loaded.code->module()));
    if (loaded.late && graph_ && !graph_->Contains(loaded.module()))
      AppendOnce(never_in_graph_, loaded.code->module());
    stale_ = true;
    ++unload_count_;
    return true;
  });
}

void Layout::Add(CodePtr code, LoadBias bias, bool late) {
  for (const LoadedModule& loaded : modules_) {
    if (loaded.code == code && loaded.bias == bias) return;
  }
  const ProcessRange text = TextOf(code->module()->image(), bias);
  foreign_.Remove(text);
  RemoveIf([&](const LoadedModule& loaded) {
    return loaded.text.Contains(text.start) || text.Contains(loaded.text.start);
  });
  if (!program_) program_ = code->module();
  if (code == awaited_program_) awaited_program_ = nullptr;
  if (late) late_.push_back(code->module());
  unjudged_.push_back(code->module());
  stops_until_refresh_ = late ? kStopsWithoutRefresh : 0;
  modules_.insert(std::ranges::upper_bound(modules_, text.start, {}, TextStart),
                  {std::move(code), bias, late, text});
  stale_ = true;
}

// A module of which only a part is replaced has been patched, and is still there.
void Layout::Replace(ProcessRange range) {
  foreign_.Remove(range);
  RemoveIf([&](const LoadedModule& loaded) {
    return loaded.late && range.Contains(loaded.text.start) && loaded.text.end() <= range.end();
  });
}

void Layout::DropUnloaded(Memory& memory) {
  if (late_.empty()) return;
  RemoveIf([&](const LoadedModule& loaded) {
    return loaded.late && !IsMappedAt(loaded.module(), loaded.bias, memory);
  });
}

// A library that a protected plugin depends on is treated like the program's own dependencies, and
// not as a plugin.
void Layout::OpenWorld(const ModulePtr& chosen) {
  stale_ = chose_code_ = true;
  if (chosen == nullptr) {
    loaded_foreign_plugin_ = loaded_unknown_code_ = true;
    return;
  }
  const auto needs_it = [&](const ModulePtr& late) {
    return late != chosen && NamesLibrary(late->image(), chosen->image().soname());
  };
  if (std::ranges::any_of(late_, needs_it)) return;
  loaded_foreign_plugin_ |= !IsProtectedPlugin(*chosen);
  AppendOnce(plugins_, chosen);
  AppendOnce(unjudged_, chosen);
}

void Layout::LowerClasses(LoadedModule& host, std::span<const ModulePtr> others,
                          std::vector<Lowering>& lowered) const {
  const ClassSet exposed = ExposedClasses(host.module());
  const auto lower = [&](ClassSet classes, const std::string& library) {
    classes &= ~host.lowered.classes;
    host.lowered.classes |= classes;
    if (classes.any()) lowered.push_back({&host.module(), classes, library});
  };
  const auto is_plugin = [&](const ModulePtr& module) {
    return std::ranges::count(plugins_, module) != 0;
  };
  if (loaded_unknown_code_) lower(exposed, "");
  for (const ModulePtr& other : others) {
    if (host.lowered.classes == exposed) return;
    // A program may find its plugin's exports by names that it computes.
    const bool is_chosen =
        is_plugin(other) || (other == program_ && is_plugin(host.code->module()));
    lower(ClassesLoweredBy(host.module(), *other, is_chosen), other->name());
  }
}

std::vector<ModulePtr> Layout::Members(bool with_late) const {
  std::vector<ModulePtr> members{program_};
  const auto include = [&](const ModulePtr& module) { AppendOnce(members, module); };
  for (const LoadedModule& loaded : modules_) {
    if (!loaded.late) include(loaded.code->module());
  }
  if (with_late) std::ranges::for_each(late_, include);
  return members;
}

bool Layout::PrepareRefresh(ModuleCache& cache) const {
  const std::vector<ModulePtr> at_startup = Members(false);
  const std::vector<ModulePtr> members = Members(true);
  return cache.PrepareGraph(at_startup, 0) &&
         cache.PrepareGraph(members, members.size() - at_startup.size());
}

bool Layout::PutOffRefresh(ModuleCache& cache, const std::set<const Module*>& needed) {
  if (stops_until_refresh_ == 0 || unload_count_ != unload_count_of_graph_) return false;
  --stops_until_refresh_;
  partial_graph_ = nullptr;
  if (std::ranges::all_of(needed, [&](const Module* each) { return graph_->Contains(*each); }))
    return true;
  std::vector<ModulePtr> members = Members(false);
  const size_t at_startup = members.size();
  for (const ModulePtr& module : late_) {
    if (needed.contains(module.get())) AppendOnce(members, module);
  }
  if (!ModuleCache::IsQuickToBuild(members)) return false;
  partial_graph_ = cache.Graph(members, members.size() - at_startup);
  return true;
}

std::vector<ModulePtr> Layout::UnjudgedBy(const LoadedModule& host) const {
  if (std::ranges::count(unjudged_, host.code->module()) == 0) return unjudged_;
  std::vector<ModulePtr> others = Members(true);
  for (const ModulePtr& module : unjudged_) AppendOnce(others, module);
  return others;
}

void Layout::AnalysePlugins() const {
  if (late_.empty() || unjudged_.empty()) return;
  std::vector<Lowering> ignored;
  for (LoadedModule host : modules_) {
    if (ExposedClasses(host.module()).any()) LowerClasses(host, UnjudgedBy(host), ignored);
  }
}

std::vector<Lowering> Layout::JudgePlugins() {
  std::vector<Lowering> lowered;
  for (LoadedModule& host : modules_) {
    const facts::SourceFacts* facts = host.module().facts();
    if (host.lowered.open_world || facts == nullptr) continue;
    const std::vector<ModulePtr> others = UnjudgedBy(host);
    const auto uses_exports = [&](const ModulePtr& other) {
      return UsesExportsOf(host.module(), *other);
    };
    const auto is_foreign_user = [&](const ModulePtr& other) {
      return !IsProtectedPlugin(*other) && uses_exports(other);
    };
    host.open_world = host.open_world || chose_code_ || std::ranges::any_of(others, uses_exports);
    if (LogsDamage(facts)) {
      LowerClasses(host, others, lowered);
      continue;
    }
    host.lowered.open_world =
        facts->takes_protected_plugins()
            ? loaded_foreign_plugin_ || std::ranges::any_of(others, is_foreign_user)
            : host.open_world;
    if (host.lowered.open_world) lowered.push_back({&host.module()});
  }
  unjudged_.clear();
  std::erase_if(plugins_,
                [&](const ModulePtr& plugin) { return std::ranges::count(late_, plugin) == 0; });
  return lowered;
}

// A library that has been unloaded may have left pointers behind.
void Layout::MoveToGraph(const GraphPtr& graph) {
  const GraphPtr wider = unload_count_ != 0 && graph_ ? graph->WithPointersOf(*graph_) : nullptr;
  graph_ = wider ? wider : graph;
}

std::vector<Lowering> Layout::Refresh(ModuleCache& cache) {
  const std::vector<ModulePtr> at_startup = Members(false);
  const auto graph_of = [&](const std::vector<ModulePtr>& members) {
    return cache.Graph(members, members.size() - at_startup.size());
  };
  startup_graph_ = graph_of(at_startup);
  std::vector<ModulePtr> with_departed = Members(true);
  for (const ModulePtr& module : std::exchange(never_in_graph_, {}))
    AppendOnce(with_departed, module);
  if (with_departed != Members(true)) MoveToGraph(graph_of(with_departed));
  MoveToGraph(graph_of(Members(true)));
  unload_count_of_graph_ = unload_count_;
  partial_graph_ = nullptr;
  stale_ = false;
  return JudgePlugins();
}

const LoadedModule* Layout::ModuleWithCodeAt(ProcessAddress address) const {
  const auto after = std::ranges::upper_bound(modules_, address, {}, TextStart);
  if (after == modules_.begin()) return nullptr;
  const LoadedModule& loaded = *std::prev(after);
  return loaded.text.Contains(address) ? &loaded : nullptr;
}

bool Layout::IsOpenWorld(const Module& module) const {
  return std::ranges::any_of(modules_, [&](const LoadedModule& loaded) {
    return loaded.open_world && &loaded.module() == &module;
  });
}

LoweredGrades Layout::LoweredGradesOf(const Module& module) const {
  LoweredGrades lowered;
  for (const LoadedModule& loaded : modules_) {
    if (&loaded.module() != &module) continue;
    lowered.open_world |= loaded.lowered.open_world;
    lowered.classes |= loaded.lowered.classes;
  }
  return lowered;
}

ClassSet Layout::LoweredClasses() const {
  ClassSet classes;
  for (const LoadedModule& loaded : modules_) classes |= loaded.lowered.classes;
  return classes;
}

bool Layout::IsConstant(ProcessAddress address, std::span<const uint8_t> bytes) const {
  return std::ranges::any_of(modules_, [&](const LoadedModule& loaded) {
    const ElfImage& image = loaded.module().image();
    const LinkAddress linked = loaded.bias.ToLink(address);
    const Segment* segment = image.LoadSegmentAt(linked);
    if (segment == nullptr) return false;
    if ((segment->flags & PF_W) != 0) {
      // The loader relocates this part before it protects it, so the file cannot vouch for it.
      const Segment* relocated = image.FindSegment(PT_GNU_RELRO);
      return relocated != nullptr && Holds(relocated->memory, linked, bytes.size());
    }
    const Bytes original = image.BytesFrom(linked);
    return original.size() >= bytes.size() &&
           std::ranges::equal(bytes, original.first(bytes.size()));
  });
}

}  // namespace bastion::monitor
