#include "metadata/analysis/arrivals.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "metadata/analysis/effect.h"
#include "metadata/base/sorted.h"

namespace bastion::analysis {
namespace {

struct IndirectTargets {
  std::vector<LinkAddress> entries;
  std::vector<LinkAddress> labels;
  std::vector<LinkAddress> landing_pads;
  std::vector<LinkAddress> resumptions;
  bool is_part = false;
};

void Append(std::vector<LinkAddress>& to, const std::vector<LinkAddress>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

bool IsSetjmp(std::string_view name) { return ReturnsTwice(name) && name.ends_with("setjmp"); }

// longjmp never makes setjmp return 0, so if the result is tested at once, only one branch follows.
// With both allowed, any thread could seem to go back to its start-up code, and from there
// anywhere.
LinkAddress WhereLongjmpLeads(const Binary& binary, LinkAddress after_call) {
  constexpr int kMaxInstructions = 4;
  constexpr uint8_t kIfZero = 0x4;  // The low bits of a conditional jump's opcode.
  constexpr uint8_t kUnlessZero = 0x5;
  LinkAddress address = after_call;
  for (int i = 0; i < kMaxInstructions; ++i) {
    if (binary.InstructionAt(address).flow != Flow::kPadding) break;
    address = binary.InstructionAt(address).end();
  }
  const Bytes code = binary.code.From(address);
  const bool tests_eax = code.size() > 4 && code[0] == 0x85 && code[1] == 0xc0;
  const Instruction branch = binary.InstructionAt(address + 2);
  if (!tests_eax || branch.flow != Flow::kBranch) return after_call;
  const int condition = code[2] == 0x0f ? code[3] - 0x80 : code[2] - 0x70;
  if (condition == kIfZero) return branch.end();
  return condition == kUnlessZero ? branch.target : after_call;
}

class ArrivalFinder {
 public:
  explicit ArrivalFinder(const DecodedModule& module)
      : module_(module), own_(module_.bodies.size()), saves_return_(module_.bodies.size()) {}

  std::vector<code::Arrival> Find() && {
    for (uint32_t index = 0; index < module_.bodies.size(); ++index) {
      saves_return_[index] =
          ReadsItsReturnAddress(module_.binary.image, module_.bodies[index].range);
      FindJumps(index);
    }
    for (const DynamicSymbol& symbol : module_.binary.dynamic.exports) {
      if (IsSetjmp(symbol.name)) setjmps_.insert(symbol.address);
    }
    for (uint32_t index = 0; index < module_.bodies.size(); ++index) FindOwn(index);
    std::vector<IndirectTargets> pooled = own_;
    for (const auto& [one, other] : parts_of_one_) Pool(pooled[one], other);

    std::vector<code::Arrival> found;
    const LinkAddress base = module_.binary.code.hull().start;
    for (uint32_t index = 0; index < module_.bodies.size(); ++index) {
      const auto add = [&](std::vector<LinkAddress>& addresses, code::ArrivalKind kind) {
        SortUnique(addresses);
        for (const LinkAddress address : addresses) {
          if (module_.disassembly.IndexAt(address)) found.emplace_back(index, address - base, kind);
        }
      };
      IndirectTargets& targets = pooled[index];
      add(targets.entries, code::ArrivalKind::Entry);
      add(targets.labels, code::ArrivalKind::Label);
      add(targets.landing_pads, code::ArrivalKind::LandingPad);
      add(targets.resumptions, code::ArrivalKind::Resumption);
      if (targets.is_part && !targets.entries.empty())
        found.emplace_back(index, 0, code::ArrivalKind::IsPart);
    }
    return found;
  }

 private:
  void FindJumps(uint32_t index) {
    const Body& body = module_.bodies[index];
    if (body.is_stub) return;
    for (const Instruction& instruction : body.instructions) {
      if (instruction.is_direct() && instruction.flow != Flow::kCall) {
        AddJump(index, instruction.target);
      }
    }
    for (const LinkAddress target : body.switch_targets) AddJump(index, target);
    if (body.fde == nullptr) return;
    for (const LinkAddress pad : body.fde->landing_pads) AddJump(index, pad);
  }

  // A jump between two bodies that is not a tail call shows that they are parts of one function.
  void AddJump(uint32_t from, LinkAddress target) {
    jumped_to_.insert(target.value());
    const auto to = module_.disassembly.IndexAt(target);
    if (!to || *to == from || module_.bodies[*to].is_stub) return;
    const LinkAddress start = module_.bodies[*to].range.start;
    own_[*to].is_part = !module_.binary.unwind.CfaIs(start, sizeof(uint64_t)).value_or(true);
    if (target == start && !own_[*to].is_part) return;
    parts_of_one_.emplace(from, *to);
    parts_of_one_.emplace(*to, from);
  }

  bool MayReturnAgain(const code::Target& callee) const {
    const std::string_view import = module_.ImportName(callee);
    if (ReturnsTwice(import) || import == "swapcontext") return true;
    const auto saves = [&](const code::Target& target) {
      return target.kind() == code::TargetKind::Function && saves_return_[target.index()];
    };
    return saves(callee) || (callee.kind() == code::TargetKind::Function &&
                             std::ranges::any_of(module_.references.functions[callee.index()].jumps,
                                                 saves, &Transfer::target));
  }

  bool CallsSetjmp(const code::Target& callee) const {
    if (callee.kind() != code::TargetKind::Function) return IsSetjmp(module_.ImportName(callee));
    return setjmps_.contains(module_.bodies[callee.index()].range.start);
  }

  // Code that nothing is known to lead to shows that the function computes its jumps in a way that
  // was not understood, as an interpreter in assembly does. Any run of its code may then be a
  // target.
  std::vector<LinkAddress> UnexplainedLabels(uint32_t index) const {
    const Body& body = module_.bodies[index];
    if (std::ranges::none_of(body.instructions, &Instruction::is_computed_jump)) return {};
    const std::vector<LinkAddress>& labels = module_.references.functions[index].labels;
    std::set<LinkAddress> explained(labels.begin(), labels.end());
    std::vector<LinkAddress> starts;
    bool has_ended = false;
    for (LinkAddress at = body.range.start; at < body.range.end();) {
      const Instruction instruction = module_.binary.InstructionAt(at);
      if (instruction.is_direct()) explained.insert(instruction.target);
      if (has_ended && instruction.flow != Flow::kPadding && instruction.flow != Flow::kHalt)
        starts.push_back(at);
      has_ended =
          instruction.ends_run() || (has_ended && instruction.flow == Flow::kPadding &&
                                     !jumped_to_.contains(at.value()) && !explained.contains(at));
      at = instruction.end();
    }
    const auto is_explained = [&](LinkAddress start) {
      return jumped_to_.contains(start.value()) || explained.contains(start);
    };
    if (std::ranges::all_of(starts, is_explained)) return {};
    return starts;
  }

  void FindOwn(uint32_t index) {
    const FunctionReferences& function = module_.references.functions[index];
    IndirectTargets& targets = own_[index];
    targets.labels = function.labels;
    Append(targets.labels, UnexplainedLabels(index));
    if (module_.bodies[index].fde != nullptr)
      targets.landing_pads = module_.bodies[index].fde->landing_pads;
    targets.resumptions = targets.landing_pads;
    for (const Transfer& call : function.calls) {
      if (CallsSetjmp(call.target)) {
        targets.resumptions.push_back(WhereLongjmpLeads(module_.binary, call.end));
      } else if (MayReturnAgain(call.target)) {
        targets.resumptions.push_back(call.end);
      }
    }
    // An address that code computes may be that of __builtin_setjmp or of a non-local goto.
    for (const LinkAddress address : function.labels) {
      if (!jumped_to_.contains(address.value())) targets.resumptions.push_back(address);
    }
    for (const LinkAddress address : function.side_entries) {
      if (jumped_to_.contains(address.value())) continue;
      targets.entries.push_back(address);
      targets.resumptions.push_back(address);
    }
  }

  void Pool(IndirectTargets& targets, uint32_t other) const {
    const LinkAddress start = module_.bodies[other].range.start;
    (own_[other].is_part ? targets.labels : targets.entries).push_back(start);
    Append(targets.labels, own_[other].labels);
    if (own_[other].is_part)
      Append(targets.labels, module_.references.functions[other].side_entries);
    Append(targets.resumptions, own_[other].resumptions);
  }

  const DecodedModule& module_;
  std::vector<IndirectTargets> own_;
  std::vector<bool> saves_return_;
  std::set<LinkAddress> setjmps_;
  std::unordered_set<uint64_t> jumped_to_;
  std::set<std::pair<uint32_t, uint32_t>> parts_of_one_;
};

}  // namespace

bool ReadsItsReturnAddress(const ElfImage& image, LinkRange function) {
  constexpr int kMaxInstructions = 32;
  LinkAddress address = function.start;
  for (int i = 0; i < kMaxInstructions && function.Contains(address); ++i) {
    const Instruction instruction = Decode(image.BytesFrom(address), address);
    if (instruction.ends_run() || instruction.flow == Flow::kCall) return false;
    const Effect effect = EffectOf(image.BytesFrom(address), address);
    if (effect.operation == ZYDIS_MNEMONIC_POP) return true;
    if (effect.operation == ZYDIS_MNEMONIC_PUSH || (effect.written >> kRsp & 1) != 0) return false;
    const Operand& source = effect.source;
    if (effect.operation == ZYDIS_MNEMONIC_MOV && source.kind == Operand::Kind::kMemory &&
        source.reg == kRsp && source.value == 0) {
      return true;
    }
    address = instruction.end();
  }
  return false;
}

std::vector<code::Arrival> FindArrivals(const DecodedModule& module) {
  return ArrivalFinder(module).Find();
}

}  // namespace bastion::analysis
