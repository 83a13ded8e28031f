#include "metadata/analysis/value_flow.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace bastion::analysis {

bool ReturnsTwice(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return name == "setjmp" || name == "sigsetjmp" || name == "savectx" || name == "vfork" ||
         name == "getcontext";
}

class ValueFlow::Solver {
 public:
  Solver(const ValueFlow& flow, const Scope& scope) : flow_(flow), scope_(scope) {}

  void AddEntry(LinkAddress address, const MachineState& state) {
    Discover(address);
    Propagate(address, state);
  }

  void Solve(const Visitor& visit) {
    std::ranges::sort(steps_, {}, AddressOf);
    while (!changed_.empty()) RunBlock(changed_.extract(changed_.begin()).value(), nullptr);
    for (const auto& [address, state] : leaders_) RunBlock(address, &visit);
  }

 private:
  struct Step {
    Instruction instruction;
    Effect effect;
    Returns returns = Returns::kOnce;

    bool goes_on() const { return !instruction.ends_run() && returns != Returns::kNever; }
  };

  static LinkAddress AddressOf(const Step& step) { return step.instruction.address; }

  std::span<const LinkAddress> JumpTargets(const Instruction& instruction) const {
    if (instruction.is_computed_jump()) return flow_.LabelsFor(instruction);
    if (!instruction.is_direct() || instruction.flow == Flow::kCall) return {};
    return {&instruction.target, 1};
  }

  Step DecodeStep(LinkAddress address) const {
    Step step{flow_.binary_.InstructionAt(address)};
    const Instruction& instruction = step.instruction;
    if (instruction.flow == Flow::kCall) step.returns = flow_.HowOften(instruction);
    // `loop` and `xbegin` write a register as they branch.
    if (instruction.flow == Flow::kNext || instruction.flow == Flow::kBranch) {
      step.effect = EffectOf(flow_.binary_.code.From(address), address);
    }
    return step;
  }

  void Discover(LinkAddress entry) {
    std::vector<LinkAddress> pending{entry};
    while (!pending.empty()) {
      LinkAddress address = pending.back();
      pending.pop_back();
      if (!scope_(address)) continue;
      leaders_.try_emplace(address);
      while (scope_(address)) {
        if (!seen_.insert(address.value()).second) {
          leaders_.try_emplace(address);
          break;
        }
        const Step& step = steps_.emplace_back(DecodeStep(address));
        const auto targets = JumpTargets(step.instruction);
        pending.insert(pending.end(), targets.begin(), targets.end());
        if (!step.goes_on()) break;
        address = step.instruction.end();
      }
    }
  }

  // False if no block starts at the address.
  bool Propagate(LinkAddress address, const MachineState& state) {
    const auto leader = leaders_.find(address);
    if (leader == leaders_.end()) return false;
    std::optional<MachineState>& known = leader->second;
    if (!known || known->Merge(state)) changed_.insert(address);
    if (!known) known = state;
    return true;
  }

  void RunBlock(LinkAddress address, const Visitor* visit) {
    MachineState state = leaders_[address].value_or(MachineState());
    auto step = steps_.begin();
    do {
      if (step == steps_.end() || AddressOf(*step) != address) {
        step = std::ranges::lower_bound(steps_, address, {}, AddressOf);
        if (step == steps_.end() || AddressOf(*step) != address) return;
      }
      const Instruction& instruction = step->instruction;
      if (visit != nullptr) (*visit)(instruction, state);
      if (instruction.flow == Flow::kCall) state.ApplyCall(step->returns == Returns::kTwice);
      if (instruction.flow == Flow::kSyscall) state.ApplySyscall();
      state.Apply(step->effect);
      for (const LinkAddress target : JumpTargets(instruction)) Propagate(target, state);
      address = instruction.end();
    } while ((step++)->goes_on() && !Propagate(address, state));
  }

  const ValueFlow& flow_;
  const Scope& scope_;
  std::vector<Step> steps_;
  std::unordered_set<uint64_t> seen_;
  std::map<LinkAddress, std::optional<MachineState>> leaders_;
  std::set<LinkAddress> changed_;
};

ValueFlow::ValueFlow(const Binary& binary, const Disassembly& disassembly,
                     const References& references)
    : binary_(binary), disassembly_(disassembly), references_(references) {
  for (const DynamicSymbol& symbol : binary.dynamic.exports) {
    if (ReturnsTwice(symbol.name)) returning_twice_.insert(symbol.address);
  }
}

void ValueFlow::Run(LinkAddress entry, std::span<const LinkAddress> side_entries,
                    const Scope& scope, const Visitor& visit) const {
  Solver solver(*this, scope);
  solver.AddEntry(entry, MachineState::AtEntry());
  for (const LinkAddress address : side_entries) solver.AddEntry(address, MachineState());
  solver.Solve(visit);
}

ValueFlow::Returns ValueFlow::HowOften(const Instruction& call) const {
  const auto stub_jump = call.is_direct() ? binary_.StubJumpAt(call.target) : std::nullopt;
  if (const Slot* slot = binary_.SlotUsedBy(stub_jump.value_or(call))) {
    const bool twice = slot->kind == Slot::Kind::kImport &&
                       ReturnsTwice(binary_.dynamic.imports[slot->import].name);
    return twice ? Returns::kTwice : Returns::kOnce;
  }
  if (!call.is_direct()) return Returns::kOnce;
  if (returning_twice_.contains(call.target)) return Returns::kTwice;
  const auto callee = disassembly_.IndexAt(call.target);
  return callee && !references_.functions[*callee].may_return ? Returns::kNever : Returns::kOnce;
}

std::span<const LinkAddress> ValueFlow::LabelsFor(const Instruction& jump) const {
  const auto index = disassembly_.IndexAt(jump.address);
  if (!index) return {};
  return references_.functions[*index].labels;
}

}  // namespace bastion::analysis
