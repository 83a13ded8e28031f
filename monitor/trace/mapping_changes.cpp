#include "monitor/trace/mapping_changes.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "metadata/base/error.h"
#include "metadata/module/late_facts.h"
#include "monitor/stack/symbols.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

bool IsExecutable(const Syscall& call) { return (call.IntAt(2) & PROT_EXEC) != 0; }

bool IsCalledByLoader(const Stop& stop) {
  return stop.calling_module() != nullptr && stop.calling_module()->kind() == ModuleKind::kLoader;
}

bool LoadsLibrary(const Stop& stop) {
  const Syscall& call = stop.call;
  return call.number == SYS_mmap && IsExecutable(call) && (call.IntAt(3) & MAP_ANONYMOUS) == 0 &&
         IsCalledByLoader(stop);
}

// The loader makes relocated data read-only once it has mapped the last library.
bool IsMappingStartupLibraries(const Stop& stop) {
  return IsCalledByLoader(stop) && !stop.space.layout.has_late_modules() &&
         !(stop.call.number == SYS_mprotect && stop.call.IntAt(2) == PROT_READ);
}

// At start-up nothing but the loader is on the stack.
bool IsLateLoad(const Stack& stack) { return !std::ranges::all_of(stack.frames, IsInLoader); }

// Whether the program's own code called dlopen, rather than the C library for NSS, say.
bool IsProgramsOwnLoad(const Stack& stack) {
  const auto compiled = std::ranges::find_if(stack.frames, &Frame::is_compiled);
  if (compiled == stack.frames.end()) return stack.ends_at_probe;
  if (compiled == stack.frames.begin()) return false;
  const Frame& entered = *std::prev(compiled);
  if (!entered.has_function()) return false;
  const std::string name = entered.place->module().FunctionName(*entered.place->function);
  return name == "dlopen" || name == "dlmopen";
}

OnSuccess AddForeignCode(Layout& layout, uint64_t size) {
  return [&layout, size](uint64_t address) {
    const ProcessRange range{ProcessAddress(address), WholePages(size)};
    layout.Replace(range);
    layout.AddForeignCode(range);
  };
}

bool HasBadPolicy(int fd) {
  std::optional<ElfImage> image;
  try {
    image = ElfImage::FromFd(fd, {});
    Policy::EmbeddedIn(*image);
    return false;
  } catch (const Error&) {
    return image.has_value();
  }
}

OnSuccess AddLibrary(Session& session, Layout& layout, const Syscall& call, const Stack& stack,
                     int fd) {
  const bool late = IsLateLoad(stack);
  const bool chosen = late && IsProgramsOwnLoad(stack);
  const CodePtr code = late ? session.modules.LateLibrary(fd, PathOf(fd), layout.program())
                            : session.modules.Library(fd, PathOf(fd), layout.program());
  const auto linked = code->module()->image().AddressOfCodeMapping(FileOffset(call.arguments[5]));
  if (!linked) return AddForeignCode(layout, call.arguments[1]);
  return [&layout, code, linked, late, chosen](uint64_t address) {
    layout.Add(code, LoadBias(*linked, ProcessAddress(address)), late);
    if (chosen) layout.OpenWorld(code->module());
  };
}

CallAction TrackLibrary(CallStop& stop) {
  Layout& layout = stop.space.layout;
  const Stack& stack = stop.CheckedStack();
  layout.DropUnloaded(stop.memory);
  const UniqueFd& file = stop.library;
  try {
    if (!file) throw Error(ErrorKind::kSystem, "the monitor may not open its file");
    if (const CodePtr& program = layout.awaited_program();
        program &&
        program != stop.session.modules.Library(file.get(), PathOf(file.get()), layout.program())) {
      throw Error(ErrorKind::kCodeMismatch, "the program's file was replaced as it started");
    }
    return {.on_success = AddLibrary(stop.session, layout, stop.call, stack, file.get())};
  } catch (const Error& error) {
    // The library runs as unknown code, whose calls are unverified. With a bad policy it does not
    // run.
    Verdict verdict = Verdict::Unverified(std::string("cannot check a library: ") + error.what());
    if (layout.awaited_program() || (file && HasBadPolicy(file.get())))
      verdict.outcome = Verdict::Outcome::kViolation;
    layout.OpenWorld();
    return {.findings = {{"policy", verdict}},
            .on_success = AddForeignCode(layout, stop.call.arguments[1])};
  }
}

// The runtime asks for each part of the table with a hint, and gives back one that went elsewhere.
OnSuccess AddTableMemory(AddressSpace& space, const Syscall& call, const Module* caller) {
  const uint64_t hint = call.arguments[0];
  if (hint < SHADOW_WINDOW_START || hint >= SHADOW_WINDOW_END || caller == nullptr ||
      caller->policy() == nullptr) {
    return {};
  }
  return [&space, hint, size = call.arguments[1]](uint64_t address) {
    if (address == hint) space.table_memory.Add({ProcessAddress(address), WholePages(size)});
  };
}

OnSuccess ChangeOfMappings(Stop& stop) {
  const Syscall& call = stop.call;
  AddressSpace& space = stop.space;
  Layout& layout = space.layout;
  const ProcessRange range{ProcessAddress(call.arguments[0]), WholePages(call.arguments[1])};
  switch (call.number) {
    case SYS_mmap:
      if (!IsExecutable(call)) return AddTableMemory(space, call, stop.calling_module());
      layout.DropUnloaded(stop.memory);
      return AddForeignCode(layout, range.size);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      // Code that is made writable again stays on record: a JIT does that under its own frames.
      if (!IsExecutable(call)) return {};
      layout.DropUnloaded(stop.memory);
      return [&layout, range](uint64_t) { layout.AddForeignCode(range); };
    case SYS_munmap:
      if (!space.table_memory.Overlaps(range)) return {};
      return [&space, range](uint64_t) { space.table_memory.Remove(range); };
    case SYS_mremap:
      if (!layout.foreign_code().Contains(range.start)) return {};
      return AddForeignCode(layout, call.arguments[2]);
    case SYS_sigaltstack: {
      const auto given =
          range.start.value() != 0 ? stop.memory.Get<stack_t>(range.start) : std::nullopt;
      if (!given) return {};
      const ProcessRange stack{ProcessAddress(reinterpret_cast<uint64_t>(given->ss_sp)),
                               (given->ss_flags & SS_DISABLE) != 0 ? 0 : given->ss_size};
      return [&task = stop.task, stack](uint64_t) {
        task.space->history.RetireAlternateStack(std::exchange(task.alternate_stack, stack));
        task.space->history.AddAlternateStack(stack);
      };
    }
    default:
      return {};
  }
}

// Asks for the slow analyses that the stages will need, while the stop can still be put aside.
// False if the graph is being built.
bool RequestAnalyses(CallStop& stop) {
  const Deferral deferral(true);
  const Options& options = stop.session.options;
  const Layout& layout = stop.space.layout;
  if (layout.stale() && !IsMappingStartupLibraries(stop)) {
    const bool may_keep_graph =
        layout.has_late_modules() && stop.window.ReachMemory() && !stop.NeedsNewGraph();
    if (!may_keep_graph && !layout.PrepareRefresh(stop.session.modules)) return false;
  }
  layout.AnalysePlugins();
  if (options.contexts.flow) {
    for (const LoadedModule& loaded : layout.modules()) {
      try {
        if (loaded.module().late().is_large()) loaded.module().late().arrivals();
      } catch (const Error&) {
        continue;  // The flow context meets the error again if it needs this module.
      }
    }
  }
  const auto number = static_cast<unsigned>(stop.call.number);
  if (number >= kSyscallLimit || !options.sensitive[number] || !options.contexts.any() ||
      !stop.window.ReachMemory()) {
    return true;
  }
  // Unwinding a hand-made stack needs an analysis, and a stack that ends early will be reported.
  if (stop.UnwoundStack().end == StackEnd::kOpaque) LoadSourceLines(stop.UnwoundStack());
  return true;
}

bool AreAnalysesReady(CallStop& stop) try {
  return RequestAnalyses(stop);
} catch (const Deferred& deferred) {
  if (!deferred.work) return false;
  const auto job = [work = deferred.work] {
    work();
    return [] {};
  };
  if (stop.session.modules.jobs().Start(job)) return false;
  deferred.work();  // There is no thread to spare.
  return AreAnalysesReady(stop);
}

}  // namespace

bool IsCodeReady(CallStop& stop) {
  ModuleCache& modules = stop.session.modules;
  const Layout& layout = stop.space.layout;
  if (!AreAnalysesReady(stop)) return false;
  if (!LoadsLibrary(stop)) return true;
  stop.window.ReachMemory();  // Finding the file, and unwinding, may both need the memory.
  stop.library = stop.window.OpenDescriptor(static_cast<int>(stop.call.IntAt(4)));
  try {
    if (!stop.library || modules.IsLibraryReady(stop.library.get())) return true;
    const bool late = IsLateLoad(stop.UnwoundStack());
    return modules.PrepareLibrary(stop.library.get(), layout.graph().modules().front(), late,
                                  stop.task.process->pid);
  } catch (const Error&) {
    return true;  // TrackMappings meets the error again, and reports it.
  }
}

CallAction TrackMappings(CallStop& stop) {
  return LoadsLibrary(stop) ? TrackLibrary(stop) : CallAction{.on_success = ChangeOfMappings(stop)};
}

}  // namespace bastion::monitor
