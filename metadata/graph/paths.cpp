#include "metadata/graph/paths.h"

#include <algorithm>

#include "metadata/analysis/retpolines.h"
#include "metadata/module/late_facts.h"

namespace bastion::graph {
namespace {

using analysis::Flow;
using analysis::Instruction;
using code::ArrivalKind;

std::vector<LinkAddress> ArrivalsIn(const Block& block, ArrivalKind kind) {
  return block.member->module->late().ArrivalsIn(block.function, kind);
}

Instruction InstructionIn(const Member& member, LinkAddress address) {
  return analysis::DecodeIn(member.module->image(), address);
}

// A call of __morestack leaves no frame that an unwinder would see.
bool AsksForStack(const Member& member, const Instruction& call) {
  const auto callee = call.is_direct() ? member.code().FunctionAt(call.target) : std::nullopt;
  return callee && member.code().Has(*callee, code::FunctionFlag::MoreStack);
}

// A handler of SIGTRAP returns to the instruction after int3.
bool RunsOn(const Instruction& instruction, const Member& member) {
  constexpr uint8_t kBreakpoint = 0xcc;
  return instruction.flow == Flow::kNext || instruction.flow == Flow::kPadding ||
         (instruction.flow == Flow::kHalt &&
          member.module->image().BytesFrom(instruction.address)[0] == kBreakpoint);
}

}  // namespace

std::pair<BlockId, bool> Paths::Intern(const Member& member, FunctionIndex function, Role role,
                                       LinkAddress address) {
  const uint64_t key = (uint64_t{member.NodeOf(function)} << 35) |
                       ((address - member.code().RangeOf(function).start) << 3) |
                       static_cast<uint64_t>(role);
  const auto [entry, is_new] = ids_.try_emplace(key, blocks_.size());
  if (is_new) blocks_.push_back({&member, function, address, role != Role::kCode});
  return {entry->second, is_new};
}

template <typename Fill>
BlockId Paths::Hub(Node function, Role role, LinkAddress address, Fill fill) {
  const Member& member = linkage_.MemberOf(function);
  const FunctionIndex index = member.FunctionOf(function);
  if (address == LinkAddress()) address = member.code().RangeOf(index).start;
  const auto [id, is_new] = Intern(member, index, role, address);
  if (is_new) fill(blocks_[id]);
  return id;
}

void Paths::Add(std::vector<BlockId>& to, const Block& from, LinkAddress address) {
  const CodeMap& code = from.member->code();
  const auto function =
      code.RangeOf(from.function).Contains(address) ? from.function : code.FunctionAt(address);
  if (function) to.push_back(Intern(*from.member, *function, Role::kCode, address).first);
}

BlockId Paths::Entry(Node function) {
  return Hub(function, Role::kEntry, {}, [&](Block& hub) {
    if (ArrivalsIn(hub, ArrivalKind::IsPart).empty()) Add(hub.next, hub, hub.end);
    for (const LinkAddress entry : ArrivalsIn(hub, ArrivalKind::Entry)) Add(hub.next, hub, entry);
  });
}

BlockId Paths::Resumption(Node function) {
  return Hub(function, Role::kResumption, {}, [&](Block& hub) {
    for (const LinkAddress point : ArrivalsIn(hub, ArrivalKind::Resumption))
      Add(hub.next, hub, point);
    // A thread library exports a setjmp of its own, under any name.
    const CodeMap& code = hub.member->code();
    for (const code::Transfer& call : code.CallsOf(hub.function)) {
      if (call.target().kind() != code::TargetKind::Import) continue;
      linkage_.ForEachCallee(*hub.member, call.target(), [&](Node callee) {
        const Member& owner = linkage_.MemberOf(callee);
        if (!owner.is_system() &&
            analysis::ReadsItsReturnAddress(owner.module->image(),
                                            owner.code().RangeOf(owner.FunctionOf(callee)))) {
          Add(hub.next, hub, code.AddressOf(call.end()));
        }
      });
    }
  });
}

BlockId Paths::After(Node function, LinkAddress end) {
  return Hub(function, Role::kAfter, end, [&](Block& hub) { GoOn(hub); });
}

// The opcode of a direct call is five bytes from its end. An indirect one needs no decoding.
BlockId Paths::CallEndingAt(Node function, LinkAddress end) {
  return Hub(function, Role::kCall, end, [&](Block& block) {
    const Instruction call = InstructionIn(*block.member, end - 5);
    EndWithCall(block, call.flow == Flow::kCall && call.end() == end ? call : Instruction());
  });
}

const Block& Paths::operator[](BlockId id) {
  Block& block = blocks_[id];
  if (!std::exchange(block.is_decoded, true)) Decode(block);
  return block;
}

// Execution runs off the end of a function only where the map says so.
void Paths::GoOn(Block& block) {
  const CodeMap& code = block.member->code();
  const auto falls_through = [&](const code::Transfer& jump) {
    return jump.target().kind() == code::TargetKind::Function &&
           code.FunctionAt(block.end) == jump.target().index();
  };
  if (code.RangeOf(block.function).Contains(block.end) ||
      std::ranges::any_of(code.JumpsOf(block.function), falls_through)) {
    Add(block.next, block, block.end);
  }
}

void Paths::AddTargets(Block& block, std::vector<BlockId>& to, const code::Target& target) {
  const size_t before = to.size();
  block.is_open |=
      linkage_.ForEachCallee(*block.member, target, [&](Node node) { to.push_back(Entry(node)); });
  // The library that defines an import may not be in the graph yet.
  block.is_open |= to.size() == before;
}

void Paths::EndWithCall(Block& block, const Instruction& call) {
  const CodeMap& code = block.member->code();
  block.exit = Block::Exit::kCall;
  GoOn(block);
  const code::Transfer* transfer = code.CallEndingAt(block.end);
  if (transfer == nullptr) {
    block.is_open = true;
  } else if (call.is_direct() && transfer->target().kind() == code::TargetKind::Function) {
    Add(block.callees, block, call.target);
  } else {
    AddTargets(block, block.callees, transfer->target());
  }
}

void Paths::EndWithJump(Block& block, const Instruction& jump) {
  const CodeMap& code = block.member->code();
  if (jump.flow == Flow::kBranch) GoOn(block);
  const auto function = jump.is_direct() ? code.FunctionAt(jump.target) : std::nullopt;
  if (function && !code.Has(*function, code::FunctionFlag::Stub)) {
    return Add(block.next, block, jump.target);
  }
  for (const code::Transfer& transfer : code.JumpsOf(block.function)) {
    // The large code model jumps to a known function through a register.
    if (code.AddressOf(transfer.end()) == block.end &&
        (transfer.target().kind() != code::TargetKind::Function || jump.is_computed_jump())) {
      AddTargets(block, block.next, transfer.target());
    }
  }
  if (jump.is_computed_jump()) {
    for (const LinkAddress label : ArrivalsIn(block, ArrivalKind::Label))
      Add(block.next, block, label);
  }
  block.is_open |= block.next.empty();
}

void Paths::Decode(Block& block) {
  const Member& member = *block.member;
  const LinkRange range = member.code().RangeOf(block.function);
  const auto pads = ArrivalsIn(block, ArrivalKind::LandingPad);
  if (!pads.empty()) {
    block.landing = Hub(block.node(), Role::kLanding, {}, [&](Block& hub) {
      for (const LinkAddress pad : pads) Add(hub.next, hub, pad);
    });
  }
  Instruction last;
  do {
    last = InstructionIn(member, block.end);
    block.end = last.end();
  } while (RunsOn(last, member) && range.Contains(block.end));

  if (last.flow == Flow::kCall) {
    // Code that calls into itself may want only a return address, and do anything with it.
    if (last.is_direct() && last.target != range.start && range.Contains(last.target)) {
      GoOn(block);
      Add(block.next, block, last.target);
      block.next.push_back(CallEndingAt(block.node(), block.end));
      block.is_open = true;
      return;
    }
    return AsksForStack(member, last) ? EndWithJump(block, last) : EndWithCall(block, last);
  }
  if (last.is_transfer()) return EndWithJump(block, last);
  if (last.flow == Flow::kSyscall) block.exit = Block::Exit::kSyscall;
  block.returns = last.flow == Flow::kReturn;
  if (!last.ends_run()) GoOn(block);
}

}  // namespace bastion::graph
