#include "metadata/graph/program_graph.h"

#include <algorithm>
#include <list>
#include <unordered_map>
#include <utility>

#include "metadata/graph/automaton.h"
#include "metadata/graph/call_types.h"
#include "metadata/graph/syscall_origin.h"
#include "metadata/graph/syscall_sites.h"
#include "metadata/module/late_facts.h"

namespace bastion {
namespace {

using graph::Member;

constexpr size_t kMaxAutomata = 16;
constexpr size_t kMaxVariants = 4;
constexpr size_t kTracedFrames = 5;

// Remembers answers by a key of a few words. A program can choose the keys, so it is bounded.
template <size_t kWords, typename Answer>
class Memo {
 public:
  using Key = std::array<uint64_t, kWords>;

  template <typename Compute>
  const Answer& Get(const Key& key, Compute compute) {
    if (const auto found = answers_.find(key); found != answers_.end()) return found->second;
    if (answers_.size() >= kCapacity) answers_.clear();
    return answers_.emplace(key, compute()).first->second;
  }

 private:
  static constexpr size_t kCapacity = size_t{1} << 15;

  struct Hash {
    size_t operator()(const Key& key) const noexcept {
      uint64_t hash = 0;
      for (const uint64_t word : key) hash = (hash ^ word) * 0x9e3779b97f4a7c15;
      return hash;
    }
  };

  std::unordered_map<Key, Answer, Hash> answers_;
};

uint64_t WordOf(const Module* module) { return reinterpret_cast<uintptr_t>(module); }

// makecontext takes the address of just one function. Under a shadow stack, a helper makes a call
// within itself to get a return address onto both stacks.
std::vector<CodePoint> FindContextReturns(std::span<const Member> members) {
  std::vector<CodePoint> returns;
  for (const Member& member : members) {
    const auto maker = member.is_system() ? member.module->FindExport("makecontext") : std::nullopt;
    if (!maker) continue;
    const CodeMap& code = member.code();
    for (const code::Target& take : code.TakesOf(*maker)) {
      if (take.kind() != code::TargetKind::Function) continue;
      returns.push_back({member.module.get(), code.RangeOf(take.index()).start});
    }
    for (const code::Transfer& call : code.CallsOf(*maker)) {
      if (call.target().kind() != code::TargetKind::Function) continue;
      for (const code::Transfer& inner : code.CallsOf(call.target().index())) {
        if (inner.target().kind() == code::TargetKind::Function &&
            inner.target().index() == call.target().index()) {
          returns.push_back({member.module.get(), code.AddressOf(inner.end())});
        }
      }
    }
  }
  return returns;
}

}  // namespace

struct ProgramGraph::State {
  State(std::vector<Member> members, std::span<const graph::LeftPointer> left)
      : linkage(std::move(members)),
        reachability(linkage, left),
        edges(linkage, reachability),
        paths(linkage),
        context_returns(FindContextReturns(linkage.members())) {}

  std::optional<graph::Node> NodeOf(FunctionRef function) const {
    const Member* member = linkage.Find(function.module);
    if (member == nullptr || function.index >= member->module->function_count()) return {};
    return member->NodeOf(function.index);
  }

  graph::Linkage linkage;
  graph::Reachability reachability;
  graph::Edges edges;
  graph::Paths paths;
  std::vector<CodePoint> context_returns;
  std::optional<std::vector<SyscallSite>> syscall_sites;
  std::optional<std::vector<FunctionRef>> stack_switches;
  std::list<graph::Automaton> automata;  // The newest first.
  std::map<std::vector<graph::LeftPointer>, GraphPtr> with_left_pointers;
  Memo<4, Edge> known_edges;
  Memo<(2 * kTracedFrames) + 1, SyscallOrigin> known_origins;
};

ProgramGraph::ProgramGraph(std::vector<Member> members, std::span<const graph::LeftPointer> left)
    : state_(std::make_unique<State>(std::move(members), left)) {}
ProgramGraph::~ProgramGraph() = default;

GraphPtr ProgramGraph::Create(ModulePtr program, std::span<const ModulePtr> libraries,
                              size_t late) {
  std::vector<Member> members{{std::move(program)}};
  for (const ModulePtr& library : libraries)
    members.push_back({.module = library, .is_dlopened = members.size() + late > libraries.size()});
  return GraphPtr(new ProgramGraph(std::move(members)));
}

GraphPtr ProgramGraph::With(ModulePtr library) const {
  std::vector<Member> members(state_->linkage.members().begin(), state_->linkage.members().end());
  if (!Contains(*library)) members.push_back({.module = std::move(library), .is_dlopened = true});
  return GraphPtr(new ProgramGraph(std::move(members)));
}

GraphPtr ProgramGraph::WithPointersOf(const ProgramGraph& earlier) const {
  const std::span<const Member> members = state_->linkage.members();
  std::vector<graph::LeftPointer> left;
  for (const Member& member : members) {
    const Member* before = earlier.state_->linkage.Find(member.module.get());
    for (FunctionIndex index = 0; before != nullptr && index < member.module->function_count();
         ++index) {
      const uint16_t lost = earlier.state_->reachability.SourcesOf(before->NodeOf(index)) &
                            ~state_->reachability.SourcesOf(member.NodeOf(index));
      if (lost != 0) left.emplace_back(member.NodeOf(index), lost);
    }
  }
  if (left.empty()) return nullptr;
  auto& variants = state_->with_left_pointers;
  if (variants.size() == kMaxVariants && !variants.contains(left)) variants.clear();
  GraphPtr& variant = variants[left];
  if (!variant) variant.reset(new ProgramGraph({members.begin(), members.end()}, left));
  return variant;
}

const Module& ProgramGraph::program() const { return *state_->linkage.members().front().module; }

std::vector<ModulePtr> ProgramGraph::modules() const {
  std::vector<ModulePtr> modules;
  for (const Member& member : state_->linkage.members()) modules.push_back(member.module);
  return modules;
}

bool ProgramGraph::Contains(const Module& module) const {
  return state_->linkage.Find(&module) != nullptr;
}

const SyscallSet& ProgramGraph::reachable_syscalls() const {
  return state_->reachability.syscalls();
}

Reach ProgramGraph::ReachOf(FunctionRef function) const {
  const auto node = state_->NodeOf(function);
  if (!node) return Reach::kNever;
  // Calls are recorded past the stubs that they go through.
  if (function.module->code().Has(function.index, code::FunctionFlag::Stub))
    return Reach::kReachable;
  return state_->reachability.ReachOf(*node);
}

CallTypes ProgramGraph::FindCallTypes() const {
  return graph::FindCallTypes(state_->linkage, state_->reachability, state_->edges);
}

Edge ProgramGraph::EdgeTo(CodePoint return_address, FunctionRef callee) const {
  const auto judge = [&] {
    const Member* member = state_->linkage.Find(return_address.module);
    const code::Transfer* call =
        member != nullptr ? member->code().CallEndingAt(return_address.address) : nullptr;
    if (call == nullptr) return Edge::kNotACall;
    const auto node = state_->NodeOf(callee);
    return node ? state_->edges.Judge(*member, *call, *node) : Edge::kWrongCallee;
  };
  return state_->known_edges.Get({WordOf(return_address.module), return_address.address.value(),
                                  WordOf(callee.module), callee.index},
                                 judge);
}

bool ProgramGraph::MayBeEnteredIndirectly(FunctionRef function) const {
  const auto node = state_->NodeOf(function);
  return node && state_->edges.MayBeEnteredIndirectly(*node);
}

bool ProgramGraph::MayBeCalledByGeneratedCode(FunctionRef function) const {
  const auto node = state_->NodeOf(function);
  return node && state_->edges.MayBeCalledByGeneratedCode(*node);
}

bool ProgramGraph::SavesContext(FunctionRef function) const {
  const auto node = state_->NodeOf(function);
  if (!node) return false;
  graph::Paths& paths = state_->paths;
  const auto pads =
      function.module->late().ArrivalsIn(function.index, code::ArrivalKind::LandingPad);
  return paths[paths.Resumption(*node)].next.size() > pads.size();
}

bool ProgramGraph::IsContextReturn(CodePoint return_address) const {
  return std::ranges::find(state_->context_returns, return_address) !=
         state_->context_returns.end();
}

const SyscallOrigin& ProgramGraph::TraceSyscall(int number,
                                                std::span<const CodePoint> stack) const {
  stack = stack.first(std::min(stack.size(), kTracedFrames));
  decltype(State::known_origins)::Key key{static_cast<uint64_t>(number)};
  for (size_t frame = 0; frame < stack.size(); ++frame) {
    key[(2 * frame) + 1] = WordOf(stack[frame].module);
    key[(2 * frame) + 2] = stack[frame].address.value();
  }
  return state_->known_origins.Get(
      key, [&] { return graph::FindSyscallOrigin(state_->linkage, state_->edges, number, stack); });
}

std::span<const SyscallSite> ProgramGraph::syscall_sites() const {
  auto& sites = state_->syscall_sites;
  if (!sites) sites = graph::FindSyscallSites(state_->linkage, state_->reachability);
  return *sites;
}

const SyscallSite* ProgramGraph::SyscallSiteAt(CodePoint point) const {
  const auto sites = syscall_sites();
  const auto found = std::ranges::lower_bound(sites, std::pair(point.module, point.address), {},
                                              &SyscallSite::key);
  return found != sites.end() && found->point == point ? &*found : nullptr;
}

graph::Automaton& ProgramGraph::AutomatonFor(const SyscallSet& sensitive) const {
  std::list<graph::Automaton>& automata = state_->automata;
  const auto found = std::ranges::find(automata, sensitive, &graph::Automaton::sensitive);
  if (found != automata.end()) return *found;
  if (automata.size() == kMaxAutomata) automata.pop_back();
  return automata.emplace_front(state_->linkage, state_->edges, state_->paths, sensitive);
}

std::span<const FunctionRef> ProgramGraph::stack_switches() const {
  if (state_->stack_switches) return *state_->stack_switches;
  std::vector<FunctionRef> switches;
  bool edits_jump_buffers = false;
  for (const ModulePtr& module : modules()) {
    if (module->kind() != ModuleKind::kOrdinary) continue;
    const auto can_run = [&](FunctionIndex function) {
      return ReachOf({module.get(), function}) != Reach::kNever;
    };
    const analysis::StackMoves& moves = module->late().stack_moves();
    for (const FunctionIndex function : moves.switches) {
      if (can_run(function)) switches.push_back({module.get(), function});
    }
    edits_jump_buffers |= std::ranges::any_of(moves.pointer_manglers, can_run);
  }
  for (const ModulePtr& module : modules()) {
    if (!edits_jump_buffers || module->kind() != ModuleKind::kCLibrary) continue;
    for (const char* name : {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"}) {
      const auto function = module->code().FindExport(name);
      if (function) switches.push_back({module.get(), *function});
    }
  }
  return state_->stack_switches.emplace(std::move(switches));
}

graph::Parts ProgramGraph::parts() const {
  return {state_->linkage, state_->reachability, state_->edges, state_->paths};
}

}  // namespace bastion
