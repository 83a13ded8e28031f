#include "monitor/stack/forged_frames.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <utility>

#include "metadata/analysis/instruction.h"

namespace bastion::monitor {
namespace {

// Under a signal handler the kernel pushes the old pointer with this bit, then the return address.
constexpr uint64_t kSignalToken = uint64_t{1} << 63;

void SetForged(Stack& stack, std::string_view problem) {
  stack.end = StackEnd::kForged;
  stack.problem = problem;
}

bool FollowsCall(ProcessAddress address, Memory& memory) {
  std::array<uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code{};
  // The page before may not be mapped, and each attempt to read it then costs a system call.
  const size_t in_page = std::min<size_t>(code.size(), address.value() % kPageSize);
  if (memory.Read(address - in_page, code.data(), in_page) && EndsInCall({code.data(), in_page})) {
    return true;
  }
  for (size_t size = code.size(); size > 0; --size) {
    if (memory.Read(address - size, code.data(), size)) return EndsInCall({code.data(), size});
  }
  return false;
}

// Generated code can call only what the program has a pointer to. A library that could not be
// analysed counts as generated code too, and opens the world: it may import anything.
void CheckReturnToGeneratedCode(Stack& stack, Memory& memory, const Layout& layout) {
  const Frame& callee = stack.frames[stack.frames.size() - 2];
  const ProcessAddress pc = stack.frames.back().pc;
  if (!FollowsCall(pc, memory) && !layout.IsInheritedReturn(pc)) {
    return SetForged(stack, "is in code that the program mapped, but follows no call");
  }
  if (callee.has_function() && !layout.IsOpenWorld(layout.program()) &&
      !layout.graph().MayBeCalledByGeneratedCode(callee.place->function_ref())) {
    SetForged(stack, "is in code that the program mapped, which cannot know its callee's address");
  }
}

void CheckContextStart(Stack& stack, const Layout& layout) {
  const Module& library = stack.frames.back().place->module();
  const auto maker = library.code().FindExport("makecontext");
  if (maker && layout.graph().ReachOf({&library, *maker}) == Reach::kNever) {
    SetForged(stack, "starts a context, but the program never calls makecontext");
  }
}

bool FollowsCallOfVfork(const CodePoint& site, const Layout& layout) {
  return std::ranges::any_of(layout.modules(), [&](const LoadedModule& loaded) {
    const auto vfork = loaded.module().FindExport("vfork");
    return vfork && IsAllowed(layout.graph().EdgeTo(site, {&loaded.module(), *vfork}));
  });
}

bool IsInForcedUnwinding(const CodePoint& site) {
  const CodeMap& code = site.module->code();
  const auto function = code.FunctionAt(site.address - 1);
  return function && (function == code.FindExport("_Unwind_ForcedUnwind") ||
                      function == code.FindExport("_Unwind_Resume"));
}

class ShadowEntries {
 public:
  ShadowEntries(Memory& memory, ProcessAddress top, const FindLeftover& find_leftover)
      : memory_(memory), next_(top), find_leftover_(find_leftover) {}

  // Pops the entries of `frame`, and the leftovers above them. False if it has none.
  bool Pop(const Frame& frame, const Frame& inner) {
    for (ProcessAddress start = next_;; start = start + sizeof(uint64_t)) {
      const bool is_adjacent = start == next_;
      if (const auto end = EndOfEntries(frame, inner, start)) {
        next_ = *end;
        return is_adjacent || is_exiting_;
      }
      const ProcessAddress skipped = EntryAt(start);
      if (skipped == ProcessAddress()) return false;
      is_exiting_ = is_exiting_ || find_leftover_(skipped) == Leftover::kOfThreadExit;
    }
  }

 private:
  ProcessAddress EntryAt(ProcessAddress address) {
    return ProcessAddress(memory_.Get<uint64_t>(address).value_or(0));
  }

  // Where the frame's entries end, if they start at `at`.
  std::optional<ProcessAddress> EndOfEntries(const Frame& frame, const Frame& inner,
                                             ProcessAddress at) {
    const auto take = [&] { return EntryAt(std::exchange(at, at + sizeof(uint64_t))); };
    const auto is_of_vfork = [&](ProcessAddress entry) {
      return find_leftover_(entry) == Leftover::kOfVfork;
    };
    if (frame.kind != FrameKind::kInterrupted) {
      const ProcessAddress entry = take();
      const bool matches = entry == frame.pc || (is_of_vfork(entry) && take() == frame.pc);
      return matches ? std::optional(at) : std::nullopt;
    }
    // At rt_sigreturn the handler has returned, and only the token is left.
    const bool has_returned = inner.place != nullptr && inner.place->ends_signal_return;
    if (!has_returned && is_of_vfork(take())) take();
    const uint64_t token = take().value();
    return token == (at.value() | kSignalToken) ? std::optional(at) : std::nullopt;
  }

  Memory& memory_;
  ProcessAddress next_;
  const FindLeftover& find_leftover_;
  bool is_exiting_ = false;
};

}  // namespace

bool EndsInCall(std::span<const uint8_t> code) {
  for (size_t size = 2; size <= code.size(); ++size) {
    const analysis::Instruction instruction = analysis::Decode(code.last(size), {});
    if (instruction.flow == analysis::Flow::kCall && instruction.length == size) return true;
  }
  return false;
}

bool EndsInGeneratedCode(const Stack& stack, const Layout& layout) {
  const Frame& last = stack.frames.back();
  return stack.end == StackEnd::kOpaque && last.kind == FrameKind::kCall && last.place == nullptr &&
         layout.foreign_code().Contains(last.pc - 1);
}

void CheckEarlyEnd(Stack& stack, Memory& memory, const Layout& layout) {
  if (stack.frames.back().kind == FrameKind::kContext) return CheckContextStart(stack, layout);
  if (EndsInGeneratedCode(stack, layout)) CheckReturnToGeneratedCode(stack, memory, layout);
}

Leftover LeftoverAt(ProcessAddress entry, const Layout& layout) {
  const LoadedModule* caller = layout.ModuleWithCodeAt(entry - 1);
  if (caller == nullptr) return Leftover::kNo;
  const CodePoint site{&caller->module(), caller->bias.ToLink(entry)};
  if (IsInForcedUnwinding(site)) return Leftover::kOfThreadExit;
  return FollowsCallOfVfork(site, layout) ? Leftover::kOfVfork : Leftover::kNo;
}

void CompareWithShadowStack(Stack& stack, Memory& memory, ProcessAddress pointer,
                            const FindLeftover& find_leftover) {
  ShadowEntries entries(memory, pointer, find_leftover);
  for (size_t i = 1; i < stack.frames.size(); ++i) {
    if (entries.Pop(stack.frames[i], stack.frames[i - 1])) continue;
    stack.frames.resize(i + 1);
    stack.frames.back().cfa = {};
    return SetForged(stack, "is not on the hardware shadow stack");
  }
}

Frame FrameAtInstruction(ProcessAddress pc, const Layout& layout) {
  const LoadedModule* loaded = layout.ModuleWithCodeAt(pc);
  const Place* place = loaded != nullptr ? &loaded->code->At(loaded->bias.ToLink(pc)) : nullptr;
  return {pc, {}, place, FrameKind::kInterrupted};
}

Stack ReadShadowStack(ProcessAddress pc, ProcessAddress pointer, Memory& memory,
                      const Layout& layout) {
  Stack stack{.frames = {FrameAtInstruction(pc, layout)}};
  for (; stack.frames.size() < kMaxStackDepth; pointer = pointer + sizeof(uint64_t)) {
    const ProcessAddress entry(memory.Get<uint64_t>(pointer).value_or(0));
    if ((entry.value() & kSignalToken) != 0) continue;
    const LoadedModule* loaded = layout.ModuleWithCodeAt(entry - 1);
    if (loaded == nullptr) break;
    stack.frames.push_back(
        {entry, {}, &loaded->code->After(loaded->bias.ToLink(entry)), FrameKind::kCall});
  }
  return stack;
}

}  // namespace bastion::monitor
