#include "metadata/graph/automaton.h"

#include <algorithm>
#include <utility>

namespace bastion::graph {
namespace {

constexpr unsigned kMaxCallDepth = 256;

bool JumpsAnywhere(const Block& block) { return block.is_open && block.exit == Block::Exit::kJump; }

}  // namespace

void Automaton::Remember(uint64_t digest) {
  steps_.resize(kRememberedSteps);
  steps_[SlotOf(digest)] = digest;
}

std::optional<Node> Automaton::FunctionAround(CodePoint site) const {
  const Member* member = linkage_.Find(site.module);
  return member != nullptr ? member->NodeAt(site.address - 1) : std::nullopt;
}

bool Automaton::IsSilent(const Block& block) {
  if (block.exit == Block::Exit::kJump) return true;
  if (block.exit == Block::Exit::kCall) {
    return block.is_open ||
           std::ranges::any_of(block.callees, [&](BlockId id) { return ReturnsSilently(id); });
  }
  const CodeMap& code = block.member->code();
  const code::Operands* operands = code.SyscallEndingAt(block.end);
  if (operands == nullptr || code.ValueOf(*operands, 0).kind() != code::ValueKind::Constant) {
    return true;
  }
  return std::ranges::any_of(code.ConstantsOf(code.ValueOf(*operands, 0)), [&](uint32_t number) {
    return number >= kSyscallLimit || !sensitive_[number];
  });
}

// A function that is still being searched counts as silent, which can only allow more.
bool Automaton::ReturnsSilently(BlockId start) {
  if (depth_ >= kMaxCallDepth) return true;
  const auto [entry, is_new] = silent_returns_.try_emplace(start, true);
  bool& answer = entry->second;
  if (!is_new) return answer;

  // Most functions have a way out that calls nothing, so callees are searched last.
  Frontier frontier(start);
  std::vector<const Block*> calls;
  bool found = false;
  ++depth_;
  while (!found) {
    if (const auto id = frontier.Take()) {
      const Block& block = paths_[*id];
      found = block.returns || JumpsAnywhere(block);
      frontier.Add(block.landing);
      block.exit == Block::Exit::kJump ? frontier.AddAll(block.next) : calls.push_back(&block);
    } else if (calls.empty()) {
      break;
    } else {
      const Block& block = *calls.back();
      calls.pop_back();
      if (IsSilent(block)) frontier.AddAll(block.next);
    }
  }
  --depth_;
  return answer = found;
}

// After a false answer the stretch is complete.
bool Automaton::StretchHas(BlockId start, CodePoint site) try {
  auto known = stretches_.find(start);
  if (known == stretches_.end()) known = stretches_.emplace(start, Stretch{Frontier(start)}).first;
  Stretch& stretch = known->second;
  for (bool found = stretch.sites.contains({site.module, site.address}); !found;) {
    const std::optional<BlockId> id = stretch.frontier.Take();
    if (!id) return false;
    const Block& block = paths_[*id];
    stretch.is_open |= JumpsAnywhere(block);
    if (block.exit != Block::Exit::kJump) {
      stretch.sites.emplace(block.member->module.get(), block.end);
      found = block.point() == site;
    }
    stretch.frontier.Add(block.landing);
    if (IsSilent(block)) stretch.frontier.AddAll(block.next);
  }
  return true;
} catch (...) {
  stretches_.erase(start);  // It has lost a block.
  throw;
}

bool Automaton::IsReachedFromEntry(CodePoint site) {
  const auto function = FunctionAround(site);
  return function && StretchHas(paths_.Entry(*function), site);
}

bool Automaton::Reaches(BlockId start, CodePoint site) {
  return StretchHas(start, site) || (stretches_.at(start).is_open && IsReachedFromEntry(site));
}

bool Automaton::IsEdge(CodePoint call, CodePoint site) {
  const Member* member = linkage_.Find(call.module);
  const auto callee = FunctionAround(site);
  if (member == nullptr || !callee) return false;
  const code::Transfer* transfer = member->code().CallEndingAt(call.address);
  if (transfer == nullptr) return false;
  const auto [entry, is_new] = known_edges_.try_emplace({transfer, *callee});
  if (is_new) entry->second = IsAllowed(edges_.Judge(*member, *transfer, *callee));
  return entry->second;
}

// Whether the call that returns to `call` can come silently to `site`, in the next frame.
bool Automaton::Descends(CodePoint call, CodePoint site) {
  if (!IsEdge(call, site)) return false;
  const Block& block = paths_[paths_.CallEndingAt(*FunctionAround(call), call.address)];
  const Node callee = *FunctionAround(site);
  const Member& member = linkage_.MemberOf(callee);
  if (member.code().Has(member.FunctionOf(callee), code::FunctionFlag::LazyBinder)) return true;
  return (block.is_open && IsReachedFromEntry(site)) ||
         std::ranges::any_of(block.callees, [&](BlockId id) { return Reaches(id, site); });
}

// Whether a frame that waits at `site` can return. It is running if its call has returned;
// otherwise only longjmp or an exception can resume it. A library that has been unloaded is gone.
bool Automaton::Leaves(CodePoint site, bool is_running) {
  const auto function = FunctionAround(site);
  return !function || (is_running && ReturnsSilently(paths_.After(*function, site.address))) ||
         ReturnsSilently(paths_.Resumption(*function));
}

bool Automaton::MayBegin(CallStack stack, bool was_called) {
  for (size_t frame = 1; frame < stack.size(); ++frame) {
    if (!Descends(stack[frame], stack[frame - 1])) return false;
  }
  if (!was_called) return true;
  const auto outermost = FunctionAround(stack.back());
  return outermost && edges_.MayBeEnteredIndirectly(*outermost) && IsReachedFromEntry(stack.back());
}

bool Automaton::MayEnd(CallStack stack) {
  bool is_running = true;
  for (const CodePoint& site : stack) is_running = Leaves(site, is_running);
  return is_running;
}

// Tries each frame that the two stacks may share, from the innermost on, as the one that moves.
bool Automaton::MayFollow(CallStack before, CallStack after) {
  const size_t shared =
      std::mismatch(before.rbegin(), before.rend(), after.rbegin(), after.rend()).first -
      before.rbegin();
  size_t entered = 0;  // How many inner frames of `after` are known to be enterable.
  bool is_running = true;
  for (size_t frame = 0; frame < before.size(); ++frame) {
    const size_t depth = before.size() - 1 - frame;
    const auto function = FunctionAround(before[frame]);
    if (function && depth <= shared && depth < after.size()) {
      const size_t target = after.size() - 1 - depth;
      for (; entered < target; ++entered) {
        if (!Descends(after[entered + 1], after[entered])) return false;
      }
      const CodePoint site = after[target];
      const bool moves =
          (is_running && Reaches(paths_.After(*function, before[frame].address), site)) ||
          Reaches(paths_.Resumption(*function), site);
      if (moves && (depth == 0 || IsEdge(after[target + 1], site))) return true;
    }
    is_running = Leaves(before[frame], is_running);
  }
  return false;
}

}  // namespace bastion::graph
