#include "metadata/graph/edges.h"

#include <algorithm>
#include <utility>

#include "metadata/base/sorted.h"
#include "metadata/format/facts.h"
#include "metadata/module/late_facts.h"

namespace bastion::graph {

namespace {

// If this is the indirect call in __morestack, the functions that it may go back into.
std::vector<Node> FunctionsResumedBy(const Member& member, const code::Transfer& call) {
  const CodeMap& code = member.code();
  const auto holder = code.FunctionAt(code.AddressOf(call.end()) - 1);
  if (call.target().kind() != code::TargetKind::Indirect || !holder ||
      !code.Has(*holder, code::FunctionFlag::MoreStack)) {
    return {};
  }
  std::vector<Node> nodes;
  for (FunctionIndex function = 0; function < code.functions().size(); ++function) {
    if (code.Has(function, code::FunctionFlag::SplitStack))
      nodes.push_back(member.NodeOf(function));
  }
  return nodes;
}

}  // namespace

bool Edges::Closure::Contains(Node node) const { return std::ranges::binary_search(nodes, node); }

void Edges::AddPointers(const Member& member, const code::Transfer& transfer,
                        std::vector<Pointer>& pointers) const {
  const auto holder = member.code().FunctionAt(member.code().AddressOf(transfer.end()) - 1);
  const Pointer untyped{0, member.is_system(), reachability_.CallsBackIntoSystem(member),
                        holder && member.module->FactsOf(*holder) != nullptr};
  const Policy* policy = member.module->policy();
  if (policy == nullptr) {
    pointers.push_back(untyped);
    return;
  }
  const auto placements = policy->PlacementsAt(member.code().AddressOf(transfer.end()));
  if (placements.empty()) pointers.push_back(untyped);
  for (const format::Placement& placement : placements) {
    const facts::Site& site = policy->SiteOf(placement);
    const bool is_typed = TextOf(site.callee()).empty() && site.type() != 0;
    pointers.push_back(is_typed ? Pointer{site.type(), false, false} : untyped);
  }
}

Edges::Closure Edges::Close(std::vector<Node> nodes) const {
  Closure closure;
  std::vector<bool> seen(linkage_.node_count());
  while (!nodes.empty()) {
    const Node node = nodes.back();
    nodes.pop_back();
    if (seen[node]) continue;
    seen[node] = true;
    closure.nodes.push_back(node);
    const Member& member = linkage_.MemberOf(node);
    for (const code::Transfer& jump : member.code().JumpsOf(member.FunctionOf(node))) {
      if (linkage_.ForEachCallee(member, jump.target(), [&](Node to) { nodes.push_back(to); })) {
        AddPointers(member, jump, closure.pointers);
      }
    }
  }
  SortUnique(closure.nodes);
  SortUnique(closure.pointers);
  return closure;
}

const Edges::Closure& Edges::ClosureOf(Source source) const {
  std::optional<Closure>& closure = source_closures_[static_cast<size_t>(source)];
  if (!closure) closure = Close(reachability_.NodesFrom(source));
  return *closure;
}

const Edges::Closure& Edges::ClosureOf(const Step& step) const {
  const Source* source = std::get_if<Source>(&step.functions);
  return source != nullptr ? ClosureOf(*source) : *std::get<const Closure*>(step.functions);
}

const Edges::Closure& Edges::ClosureOfType(uint32_t type) const {
  const auto [entry, is_new] = type_closures_.try_emplace(type);
  const auto nodes = reachability_.NodesOfType(type);
  if (is_new) entry->second = Close({nodes.begin(), nodes.end()});
  return entry->second;
}

// Among a large library's functions there is always one that ends in an indirect jump. Were that
// followed to every function of the program, each typed site would admit every type. So past a
// typed site it leads only to the functions that other code can know.
void Edges::Follow(const Pointer& pointer, const Step& from, std::vector<Step>& steps) const {
  const bool is_typed = pointer.type != 0;
  const Source typed = is_typed ? std::max(from.typed, Source::kEscaped) : from.typed;
  const auto add = [&](decltype(Step::functions) functions, Edge edge, Source narrowed) {
    const Step step{functions, std::max(edge, from.edge), narrowed};
    AppendOnce(steps, step);
  };
  const auto add_untyped = [&](Source source) { add(source, Edge::kUntyped, typed); };
  const bool is_first_pointer = from.edge == Edge::kDirect;
  if (is_typed) add(&ClosureOfType(pointer.type), Edge::kTyped, typed);
  if (!is_typed) add_untyped(pointer.in_compiled_code ? Source::kTyped : from.typed);
  add_untyped(Source::kRequested);
  if (reachability_.IsOpenType(pointer.type) && from.typed != Source::kHandedOut) {
    add_untyped(Source::kAnyExport);
  }
  // A start-up library does not know the program's structs, so it has only what it was given. A
  // site that has nothing of the program's own to call can afford to be wider.
  const bool has_own_targets = is_typed && !reachability_.NodesOfType(pointer.type).empty();
  add(Source::kLibrary, Edge::kUntyped, has_own_targets ? Source::kHandedOut : typed);
  if (is_typed) return;
  if (pointer.in_compiled_code) add_untyped(Source::kCallee);
  if (pointer.in_system || pointer.calls_back_into_system) add_untyped(Source::kSystem);
  if (is_first_pointer && !pointer.in_system && reachability_.has_open_lookup()) {
    add_untyped(Source::kAnyExport);
  }
}

// A function that calls a library may have put any address that it takes in a struct for it.
void Edges::AddLeftForLibraries(const Member& member, std::vector<Node>& nodes) const {
  const CodeMap& code = member.code();
  for (FunctionIndex function = 0; function < code.functions().size(); ++function) {
    bool calls_library = false;
    linkage_.ForEachDirectCallee(member.NodeOf(function), [&](Node callee) {
      const Member& owner = linkage_.MemberOf(callee);
      calls_library |= !owner.is_system() && owner.module->facts() == nullptr;
    });
    if (!calls_library) continue;
    for (const code::Target& take : code.TakesOf(function)) {
      if (take.kind() == code::TargetKind::Function) nodes.push_back(member.NodeOf(take.index()));
    }
  }
}

// What the machine code shows to be handed out, which is all that older policies have to go by.
bool Edges::IsHandedOut(Node callee) const {
  const Member& member = linkage_.MemberOf(callee);
  if (member.module->facts() == nullptr || !ClosureOf(Source::kEscaped).Contains(callee))
    return false;
  std::vector<Node> nodes;
  for (const LinkAddress start : member.module->late().handed_functions()) {
    if (const auto node = member.NodeAt(start)) nodes.push_back(*node);
  }
  AddLeftForLibraries(member, nodes);
  return Close(std::move(nodes)).Contains(callee);
}

// Code that any call may pass through on its way, and that then goes on to the call's own target.
bool Edges::IsPassage(Node node) const {
  const Member& member = linkage_.MemberOf(node);
  const FunctionIndex function = member.FunctionOf(node);
  return member.code().Has(function, code::FunctionFlag::Stub) ||
         (member.is_system() && member.code().Has(function, code::FunctionFlag::LazyBinder));
}

Edge Edges::Judge(const Member& member, const code::Transfer& call, Node callee) const {
  std::vector<Node> targets = FunctionsResumedBy(member, call);
  const bool is_open =
      targets.empty() &&
      linkage_.ForEachCallee(member, call.target(), [&](Node node) { targets.push_back(node); });
  if (IsPassage(callee) || std::ranges::find(targets, callee) != targets.end())
    return Edge::kDirect;
  Closure first = Close(std::move(targets));
  if (is_open) AddPointers(member, call, first.pointers);

  std::vector<Step> steps{{&first, Edge::kDirect}};
  const bool is_indirect = call.target().kind() == code::TargetKind::Indirect;
  if (is_indirect && member.is_system()) {
    steps.push_back({Source::kSystemWrapper, Edge::kUntyped});
  }
  Edge best = is_indirect ? Edge::kNotAddressTaken : Edge::kWrongCallee;
  for (size_t next = 0; next < steps.size(); ++next) {
    // Most answers are found here, before any large closure is made.
    for (const Step& waiting : std::span(steps).subspan(next)) {
      const Source* source = std::get_if<Source>(&waiting.functions);
      if (source != nullptr && reachability_.HasSource(callee, *source))
        best = std::min(best, waiting.edge);
    }
    const Step step = steps[next];
    if (step.edge >= best) continue;
    if (ClosureOf(step).Contains(callee)) best = step.edge;
    if (step.edge >= best) continue;
    for (const Pointer& pointer : ClosureOf(step).pointers) Follow(pointer, step, steps);
  }
  if (IsAllowed(best) || !ClosureOf(Source::kTyped).Contains(callee)) return best;
  const auto stopped_short = [this](const Step& step) {
    return step.typed == Source::kHandedOut && !ClosureOf(step).pointers.empty();
  };
  if (std::ranges::any_of(steps, stopped_short) && IsHandedOut(callee)) return Edge::kUntyped;
  return is_indirect ? Edge::kWrongType : best;
}

std::vector<const std::vector<Node>*> Edges::HeldAt(const Member& member,
                                                    const code::Transfer& transfer) const {
  std::vector<Pointer> pointers;
  AddPointers(member, transfer, pointers);
  std::vector<Step> steps;
  for (const Pointer& pointer : pointers) Follow(pointer, {nullptr, Edge::kDirect}, steps);
  if (member.is_system()) steps.push_back({Source::kSystemWrapper, Edge::kUntyped});
  std::vector<const std::vector<Node>*> held;
  held.reserve(steps.size());
  for (const Step& step : steps) held.push_back(&ClosureOf(step).nodes);
  return held;
}

bool Edges::IsHeldOutsideSystem(Node node) const {
  return std::ranges::any_of(std::array{Source::kTyped, Source::kRequested, Source::kLibrary},
                             [&](Source source) { return ClosureOf(source).Contains(node); });
}

bool Edges::MayBeEnteredIndirectly(Node node) const {
  return IsPassage(node) || IsHeldOutsideSystem(node) ||
         ClosureOf(Source::kSystem).Contains(node) ||
         (reachability_.IsOpenType(0) && ClosureOf(Source::kAnyExport).Contains(node));
}

// The closure is empty unless some code looks up a computed name, as a JIT's FFI does.
bool Edges::MayBeCalledByGeneratedCode(Node node) const {
  return MayBeEnteredIndirectly(node) || ClosureOf(Source::kAnyExport).Contains(node);
}

std::optional<std::vector<Node>> Edges::DirectChain(const Member& member,
                                                    const code::Transfer& call) const {
  std::vector<Node> targets;
  if (linkage_.ForEachCallee(member, call.target(), [&](Node node) { targets.push_back(node); })) {
    return std::nullopt;
  }
  Closure closure = Close(std::move(targets));
  if (!closure.pointers.empty()) return std::nullopt;
  return std::move(closure.nodes);
}

}  // namespace bastion::graph
