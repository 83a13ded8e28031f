#include "metadata/analysis/pointer_stores.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <span>
#include <vector>

#include "metadata/analysis/code_bytes.h"
#include "metadata/analysis/instruction.h"

namespace bastion::analysis {
namespace {

struct FullInstruction {
  LinkAddress address;
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all_operands;

  // Implicit ones too, such as the slot that a push fills.
  std::span<const ZydisDecodedOperand> operands() const {
    return std::span(all_operands).first(decoded.operand_count);
  }
  bool Is(ZydisMnemonic mnemonic) const { return decoded.mnemonic == mnemonic; }
};

bool IsWrittenOperand(const ZydisDecodedOperand& operand, ZydisOperandType type) {
  return operand.type == type && (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

ZydisRegister WholeRegisterOf(ZydisRegister part) {
  return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

bool ChangesRegister(const FullInstruction& instruction, ZydisRegister whole) {
  return std::ranges::any_of(instruction.operands(), [&](const ZydisDecodedOperand& operand) {
    return IsWrittenOperand(operand, ZYDIS_OPERAND_TYPE_REGISTER) &&
           WholeRegisterOf(operand.reg.value) == whole;
  });
}

// Adds the stores of one function to those of its module.
class StoreScan {
 public:
  explicit StoreScan(PointerStores& found) : found_(found) {}

  void Scan(const CodeBytes& bytes, LinkRange function) {
    DecodeFunction(bytes, function);
    has_frame_pointer_ = KeepsFramePointer();
    for (const FullInstruction& instruction : instructions_) {
      // The kernel writes wherever a system call's arguments point.
      found_.is_unbounded |= instruction.Is(ZYDIS_MNEMONIC_SYSCALL);
      if (found_.is_unbounded) return;
      for (const ZydisDecodedOperand& operand : instruction.operands()) {
        if (IsWrittenOperand(operand, ZYDIS_OPERAND_TYPE_MEMORY)) AddStore(instruction, operand);
      }
      AddOffset(instruction);
      FollowIndexing(instruction);
    }
  }

 private:
  void DecodeFunction(const CodeBytes& bytes, LinkRange function) {
    SumTracker sums;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (LinkAddress at = function.start; function.Contains(at) && bytes.Contains(at);) {
      const Bytes rest = bytes.From(at);
      FullInstruction full{at};
      if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, rest.data(), rest.size(), &full.decoded,
                                               full.all_operands.data())) ||
          instructions_.size() == kMostInstructions) {
        found_.is_unbounded = true;
        return;
      }
      instructions_.push_back(full);
      Instruction brief = Decode(rest, at);
      sums.Observe(brief);
      const bool jumps = brief.flow == Flow::kJump || brief.flow == Flow::kBranch;
      if (jumps && brief.is_direct() && brief.target <= at && function.Contains(brief.target)) {
        AddLoop({brief.target, brief.end() - brief.target});
      } else if (brief.looks_like_switch || (jumps && brief.reference == Reference::kTable)) {
        AddLoop({function.start, brief.end() - function.start});  // A switch may lead backwards.
      }
      at = brief.end();
    }
  }

  // Loops come in the order of their ends. Those that overlap count as one.
  void AddLoop(LinkRange loop) {
    while (!loops_.empty() && loops_.back().end() > loop.start) {
      const LinkAddress start = std::min(loop.start, loops_.back().start);
      loop = {start, loop.end() - start};
      loops_.pop_back();
    }
    loops_.push_back(loop);
  }

  // Whether rbp is set from rsp, and otherwise only restored.
  bool KeepsFramePointer() const {
    bool is_set = false;
    for (const FullInstruction& instruction : instructions_) {
      if (!ChangesRegister(instruction, ZYDIS_REGISTER_RBP) || instruction.Is(ZYDIS_MNEMONIC_POP) ||
          instruction.Is(ZYDIS_MNEMONIC_LEAVE)) {
        continue;
      }
      const ZydisDecodedOperand& source = instruction.all_operands[1];
      is_set = instruction.Is(ZYDIS_MNEMONIC_MOV) && source.type == ZYDIS_OPERAND_TYPE_REGISTER &&
               source.reg.value == ZYDIS_REGISTER_RSP;
      if (!is_set) return false;
    }
    return is_set;
  }

  bool IsOwnBase(ZydisRegister base) const {
    return base == ZYDIS_REGISTER_NONE || base == ZYDIS_REGISTER_RIP ||
           base == ZYDIS_REGISTER_RSP || (base == ZYDIS_REGISTER_RBP && has_frame_pointer_);
  }

  // Whether the store's pointer may differ from one round of a loop to the next.
  bool StepsInLoop(const FullInstruction& store, ZydisRegister base) const {
    const auto loop =
        std::ranges::find_if(loops_, [&](LinkRange each) { return each.Contains(store.address); });
    return loop != loops_.end() &&
           std::ranges::any_of(instructions_, [&](const FullInstruction& each) {
             return loop->Contains(each.address) && ChangesRegister(each, base);
           });
  }

  void AddStore(const FullInstruction& instruction, const ZydisDecodedOperand& operand) {
    const auto& place = operand.mem;
    // fs leads to thread-local variables, and gs to the shadow table.
    if (place.segment == ZYDIS_REGISTER_FS || place.segment == ZYDIS_REGISTER_GS) return;
    const bool is_indexed = place.index != ZYDIS_REGISTER_NONE;
    if (!is_indexed && IsOwnBase(place.base)) return;
    found_.is_unbounded |= is_indexed ||
                           instruction.decoded.meta.category == ZYDIS_CATEGORY_STRINGOP ||
                           indexed_[place.base] || StepsInLoop(instruction, place.base);
    found_.stores.insert({place.disp.value, static_cast<uint32_t>(operand.size / 8)});
  }

  void AddOffset(const FullInstruction& instruction) {
    const ZydisDecodedOperand& target = instruction.all_operands[0];
    const ZydisDecodedOperand& source = instruction.all_operands[1];
    if (instruction.operands().empty() || target.size != kPointerBits) return;
    if (target.type == ZYDIS_OPERAND_TYPE_REGISTER && IsOwnBase(target.reg.value)) return;
    if (instruction.Is(ZYDIS_MNEMONIC_LEA) && !IsOwnBase(source.mem.base)) {
      found_.added_offsets.insert(source.mem.disp.value);
    } else if (instruction.Is(ZYDIS_MNEMONIC_ADD) && source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      found_.added_offsets.insert(source.imm.value.s);
    } else if (instruction.Is(ZYDIS_MNEMONIC_SUB) && source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      found_.added_offsets.insert(-source.imm.value.s);
    }
  }

  // Unoptimised code adds an index to its pointer first, and then makes a plain store.
  void FollowIndexing(const FullInstruction& instruction) {
    const ZydisDecodedOperand& target = instruction.all_operands[0];
    const ZydisDecodedOperand& source = instruction.all_operands[1];
    if (instruction.operands().size() < 2 || !IsWrittenOperand(target, ZYDIS_OPERAND_TYPE_REGISTER))
      return;
    const ZydisRegister whole = WholeRegisterOf(target.reg.value);
    if (instruction.Is(ZYDIS_MNEMONIC_LEA)) {
      indexed_[whole] = source.mem.index != ZYDIS_REGISTER_NONE || indexed_[source.mem.base];
    } else if (instruction.Is(ZYDIS_MNEMONIC_ADD) || instruction.Is(ZYDIS_MNEMONIC_SUB)) {
      if (source.type != ZYDIS_OPERAND_TYPE_IMMEDIATE) indexed_.set(whole);
    } else if (instruction.Is(ZYDIS_MNEMONIC_MOV)) {
      indexed_[whole] = source.type == ZYDIS_OPERAND_TYPE_REGISTER && indexed_[source.reg.value];
    }
  }

  static constexpr size_t kMostInstructions = 20'000;  // Bounds the time and memory of a scan.
  static constexpr unsigned kPointerBits = 64;

  PointerStores& found_;
  std::vector<FullInstruction> instructions_;
  std::vector<LinkRange> loops_;
  bool has_frame_pointer_ = false;
  std::bitset<ZYDIS_REGISTER_MAX_VALUE + 1> indexed_;  // Registers that hold a sum of two values.
};

}  // namespace

PointerStores FindPointerStores(const ElfImage& image, const CodeMap& code) {
  const CodeBytes bytes(image);
  PointerStores found;
  for (FunctionIndex function = 0; function < code.functions().size() && !found.is_unbounded;
       ++function) {
    StoreScan(found).Scan(bytes, code.RangeOf(function));
  }
  return found;
}

}  // namespace bastion::analysis
