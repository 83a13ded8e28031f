#include "monitor/fast_path/gate_code.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

constexpr uint64_t kConditionalJumpSize = 6;

ZydisEncoderOperand RegisterOperand(ZydisRegister name) {
  return {.type = ZYDIS_OPERAND_TYPE_REGISTER, .reg = {.value = name}};
}

ZydisEncoderOperand ImmediateOperand(uint64_t value) {
  return {.type = ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm = {.u = value}};
}

ZydisEncoderOperand MemoryOperand(ZydisRegister base, int64_t offset = 0) {
  return {.type = ZYDIS_OPERAND_TYPE_MEMORY,
          .mem = {.base = base, .displacement = offset, .size = sizeof(uint64_t)}};
}

ZydisRegister RegisterNumbered(uint64_t number) {
  return ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, number);
}

// Collects the instructions of code that will start at a given address.
class GateAssembler {
 public:
  // If the code runs only with one stack pointer, it can name the words of the stack more briefly.
  explicit GateAssembler(uint64_t start, std::optional<uint64_t> stack_pointer = {})
      : start_(start), stack_pointer_(stack_pointer) {}

  void Emit(ZydisMnemonic mnemonic, std::initializer_list<ZydisEncoderOperand> operands = {},
            ZydisBranchWidth width = ZYDIS_BRANCH_WIDTH_NONE,
            ZydisInstructionAttributes prefixes = 0) {
    ZydisEncoderRequest request{.machine_mode = ZYDIS_MACHINE_MODE_LONG_64, .mnemonic = mnemonic};
    request.operand_count = operands.size();
    request.branch_width = width;
    request.prefixes = prefixes;
    std::ranges::copy(operands, request.operands);
    std::array<uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code{};
    ZyanUSize size = code.size();
    if (ZYAN_FAILED(ZydisEncoderEncodeInstruction(&request, code.data(), &size))) {
      throw Failure(std::string("--fast cannot encode a ") + ZydisMnemonicGetString(mnemonic) +
                    " instruction of its gate");
    }
    Append({code.data(), size});
  }

  void Append(std::span<const uint8_t> code) {
    bytes_.insert(bytes_.end(), code.begin(), code.end());
  }

  void Load(ZydisRegister name, uint64_t value) {
    Emit(ZYDIS_MNEMONIC_MOV, {RegisterOperand(name), ImmediateOperand(value)});
  }

  // Emits an instruction that has the operand as its source. One that no single instruction can
  // name goes through `spare`.
  void EmitWith(ZydisMnemonic mnemonic, ZydisRegister name, const GateOperand& operand,
                ZydisRegister spare) {
    using enum GateOperand::Kind;
    const auto offset = static_cast<int64_t>(
        operand.kind == kMemory ? operand.value - stack_pointer_.value_or(0) : operand.value);
    ZydisEncoderOperand source = RegisterOperand(spare);
    if (operand.kind == kRegister) {
      source = RegisterOperand(RegisterNumbered(operand.value));
    } else if (operand.kind == kPointee) {
      source = MemoryOperand(RegisterNumbered(operand.pointer), offset);
    } else if (operand.kind == kPastPointer) {
      Emit(ZYDIS_MNEMONIC_LEA, {source, MemoryOperand(RegisterNumbered(operand.pointer), offset)});
    } else if (std::in_range<int32_t>(offset) && operand.kind == kConstant) {
      source = ImmediateOperand(operand.value);
    } else if (std::in_range<int32_t>(offset) && operand.kind != kShadowStackPointer) {
      const bool is_on_stack = operand.kind == kMemory && stack_pointer_;
      source = MemoryOperand(is_on_stack ? ZYDIS_REGISTER_RSP : ZYDIS_REGISTER_NONE, offset);
    } else {
      // Without a shadow stack, rdssp leaves the register at this value, which is 0.
      Load(spare, operand.value);
      if (operand.kind == kShadowStackPointer) Emit(ZYDIS_MNEMONIC_RDSSPQ, {source});
      if (operand.kind == kMemory || operand.kind == kThroughGs) source = MemoryOperand(spare);
    }
    if (source.type == ZYDIS_OPERAND_TYPE_REGISTER && source.reg.value == name) return;
    Emit(mnemonic, {RegisterOperand(name), source}, ZYDIS_BRANCH_WIDTH_NONE,
         operand.kind == kThroughGs ? ZYDIS_ATTRIB_HAS_SEGMENT_GS : 0);
  }

  void Load(ZydisRegister name, const GateOperand& operand) {
    EmitWith(ZYDIS_MNEMONIC_MOV, name, operand, name);
  }

  // Copies the registers that a verdict may replace to the stack, or back.
  void MoveSavedRegisters(bool saves) {
    int64_t offset = -kSavedRegisterDepth;
    for (const ZydisRegister name : {ZYDIS_REGISTER_R9, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI}) {
      const ZydisEncoderOperand value = RegisterOperand(name);
      const ZydisEncoderOperand slot = MemoryOperand(ZYDIS_REGISTER_RSP, offset);
      Emit(ZYDIS_MNEMONIC_MOV, {saves ? slot : value, saves ? value : slot});
      offset += sizeof(uint64_t);
    }
  }

  // The operand with which an instruction of this size, emitted next, reaches the target.
  ZydisEncoderOperand DistanceTo(uint64_t target, uint64_t size) const {
    return ImmediateOperand(target - (start_ + bytes_.size() + size));
  }

  void Jump(uint64_t target) {
    Emit(ZYDIS_MNEMONIC_JMP, {DistanceTo(target, kJumpSize)}, ZYDIS_BRANCH_WIDTH_32);
  }

  // Zydis picks the shortest encoding of a constant, but a stub's parts have fixed offsets.
  void FillWithNopsTo(uint64_t offset) {
    const size_t end = bytes_.size();
    bytes_.resize(offset);
    if (offset > end) ZydisEncoderNopFill(&bytes_[end], offset - end);
  }

  uint64_t size() const { return bytes_.size(); }
  GateBytes Take() { return std::move(bytes_); }

 private:
  uint64_t start_;
  std::optional<uint64_t> stack_pointer_;
  GateBytes bytes_;
};

// Walks the tree of entries as shadow_layout.h describes, and leaves the word in r11.
void LoadEntry(GateAssembler& code, const GateOperand& entry) {
  const ZydisEncoderOperand r11 = RegisterOperand(ZYDIS_REGISTER_R11);
  const ZydisEncoderOperand rcx = RegisterOperand(ZYDIS_REGISTER_RCX);
  // At each level, r11 is a unit. It is indexed with some of the pointer's bits.
  const auto step = [&](int64_t start, int shift, uint64_t count, uint64_t stride,
                        ZydisRegister to) {
    code.Emit(ZYDIS_MNEMONIC_SHL, {r11, ImmediateOperand(SHADOW_PAGE_SHIFT)});
    code.Emit(ZYDIS_MNEMONIC_MOV, {rcx, RegisterOperand(RegisterNumbered(entry.pointer))});
    const int scale = std::countr_zero(stride);
    if (shift != scale) code.Emit(ZYDIS_MNEMONIC_SHR, {rcx, ImmediateOperand(shift - scale)});
    code.Emit(ZYDIS_MNEMONIC_AND, {rcx, ImmediateOperand((count - 1) << scale)});
    code.Emit(ZYDIS_MNEMONIC_ADD, {r11, rcx});
    if (entry.table.value() != 0) {
      code.Load(ZYDIS_REGISTER_RCX, entry.table.value());
      code.Emit(ZYDIS_MNEMONIC_ADD, {r11, rcx});
    }
    ZydisEncoderOperand word = MemoryOperand(ZYDIS_REGISTER_R11, start);
    word.mem.size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, to) / 8;
    code.Emit(ZYDIS_MNEMONIC_MOV, {RegisterOperand(to), word}, ZYDIS_BRANCH_WIDTH_NONE,
              entry.table.value() == 0 ? ZYDIS_ATTRIB_HAS_SEGMENT_GS : 0);
  };
  code.Load(ZYDIS_REGISTER_R11, 0);
  step(SHADOW_ENTRIES_ROOT, SHADOW_TOP_SHIFT, SHADOW_TOP_ENTRIES, sizeof(uint32_t),
       ZYDIS_REGISTER_R11D);
  step(SHADOW_ARENA_OFFSET, SHADOW_PAGE_SHIFT, SHADOW_DIRECTORY_ENTRIES, sizeof(uint64_t),
       ZYDIS_REGISTER_R11D);
  step(SHADOW_ARENA_OFFSET + static_cast<int64_t>(entry.value), 0, SHADOW_PAGE_SIZE, 1,
       ZYDIS_REGISTER_R11);
}

// Code that sets the zero flag if the condition holds.
GateBytes EncodeComparison(const GateCondition& condition, std::optional<uint64_t> stack_pointer) {
  GateAssembler code(0, stack_pointer);
  GateOperand actual = condition.actual;
  if (actual.kind == GateOperand::Kind::kEntry) {
    LoadEntry(code, actual);
    actual = {GateOperand::Kind::kRegister,
              static_cast<uint64_t>(ZydisRegisterGetId(ZYDIS_REGISTER_R11))};
  }
  code.Load(ZYDIS_REGISTER_RCX, condition.expected);
  code.EmitWith(ZYDIS_MNEMONIC_XOR, ZYDIS_REGISTER_RCX, actual, ZYDIS_REGISTER_R11);
  if (condition.mask == UINT32_MAX) {
    code.Emit(ZYDIS_MNEMONIC_TEST,
              {RegisterOperand(ZYDIS_REGISTER_ECX), RegisterOperand(ZYDIS_REGISTER_ECX)});
  } else if (condition.mask != UINT64_MAX) {
    code.EmitWith(ZYDIS_MNEMONIC_AND, ZYDIS_REGISTER_RCX,
                  {GateOperand::Kind::kConstant, condition.mask}, ZYDIS_REGISTER_R11);
  }
  return code.Take();
}

// The one stack pointer that the condition allows, if it is such a condition.
std::optional<uint64_t> StackPointerFixedBy(const GateCondition& condition) {
  using enum GateOperand::Kind;
  const auto& [actual, expected, mask] = condition;
  const bool fixes = actual.kind == kRegister &&
                     RegisterNumbered(actual.value) == ZYDIS_REGISTER_RSP &&
                     expected.kind == kConstant && mask == UINT64_MAX;
  return fixes ? std::optional(expected.value) : std::nullopt;
}

GateBytes ClosedLink(uint64_t offset) {
  GateAssembler code(offset);
  code.Append(LinkSwitch(offset, false));
  code.Append(LinkTarget(offset, kStubMiss));
  return code.Take();
}

GateBytes ClosedHeads() {
  GateAssembler code(kStubHeads);
  for (uint64_t link = kStubHeads; link < kStubHeadSize; link += kLinkSize)
    code.Append(ClosedLink(link));
  return code.Take();
}

}  // namespace

GateBytes StubHead(ProcessAddress stub, ProcessAddress instruction,
                   std::span<const uint8_t> displaced, ProcessAddress counter) {
  GateAssembler code(stub.value());

  // pass:
  code.Emit(ZYDIS_MNEMONIC_SYSCALL);
  code.MoveSavedRegisters(false);
  code.Load(ZYDIS_REGISTER_RCX, counter.value());
  if (counter.value() != 0) code.Emit(ZYDIS_MNEMONIC_INC, {MemoryOperand(ZYDIS_REGISTER_RCX)});
  code.FillWithNopsTo(kStubMiss - kJumpSize);
  code.Jump(instruction.value() + kSyscallInstructionSize);

  // miss:
  code.MoveSavedRegisters(false);
  code.Jump(instruction.value());

  for (size_t i = displaced.size(); i < kLongestDisplaced; ++i) code.Emit(ZYDIS_MNEMONIC_INT3);
  code.Append(displaced);

  // entry:
  code.MoveSavedRegisters(true);
  code.FillWithNopsTo(kStubFirstLink);
  code.Append(LinkSwitch(kStubFirstLink, true));
  code.FillWithNopsTo(kStubFirstLink + kLinkSize);
  const ZydisEncoderOperand rcx = RegisterOperand(ZYDIS_REGISTER_RCX);
  const ZydisEncoderOperand ecx = RegisterOperand(ZYDIS_REGISTER_ECX);
  code.Emit(ZYDIS_MNEMONIC_IMUL,
            {ecx, RegisterOperand(ZYDIS_REGISTER_ESP), ImmediateOperand(kChainMultiplier)});
  code.Emit(ZYDIS_MNEMONIC_SHR, {ecx, ImmediateOperand(kChainShift)});
  code.Emit(ZYDIS_MNEMONIC_SHL, {ecx, ImmediateOperand(std::countr_zero(kLinkSize))});
  code.Load(ZYDIS_REGISTER_R11, stub.value() + kStubHeads);
  code.Emit(ZYDIS_MNEMONIC_ADD, {rcx, RegisterOperand(ZYDIS_REGISTER_R11)});
  code.Emit(ZYDIS_MNEMONIC_JMP, {rcx});
  code.FillWithNopsTo(kStubHeads);

  // heads:
  static const GateBytes kHeads = ClosedHeads();
  code.Append(kHeads);
  return code.Take();
}

GateBytes StubVerdict(const GateVerdict& verdict, uint64_t offset) {
  GateAssembler ending(0);
  if (const auto& replacement = verdict.replacement) {
    ending.Load(RegisterNumbered(replacement->argument.value), replacement->copy.value());
  }
  GateAssembler code(offset);
  code.Load(ZYDIS_REGISTER_R9, verdict.token);
  std::vector<GateBytes> comparisons;
  uint64_t link = offset + code.size() + ending.size() + kJumpSize;
  std::optional<uint64_t> stack_pointer;
  for (const GateCondition& condition : verdict.conditions) {
    link += comparisons.emplace_back(EncodeComparison(condition, stack_pointer)).size() +
            kConditionalJumpSize;
    if (!stack_pointer) stack_pointer = StackPointerFixedBy(condition);
  }
  for (const GateBytes& comparison : comparisons) {
    code.Append(comparison);
    code.Emit(ZYDIS_MNEMONIC_JNZ, {code.DistanceTo(link, kConditionalJumpSize)},
              ZYDIS_BRANCH_WIDTH_32);
  }
  code.Append(ending.Take());
  code.Jump(0);  // To `pass`.
  code.Append(ClosedLink(link));
  return code.Take();
}

// An open link is a `test`, which has no effect here, with the jump's distance as its operand.
GateBytes LinkSwitch(uint64_t offset, bool open) {
  GateAssembler code(offset);
  if (open) {
    code.Emit(ZYDIS_MNEMONIC_TEST,
              {RegisterOperand(ZYDIS_REGISTER_EAX), code.DistanceTo(kStubMiss, kJumpSize)});
  } else {
    code.Jump(kStubMiss);
  }
  code.FillWithNopsTo(sizeof(uint64_t));
  return code.Take();
}

GateBytes LinkTarget(uint64_t offset, uint64_t target) {
  GateAssembler code(offset + sizeof(uint64_t));
  code.Jump(target);
  code.FillWithNopsTo(sizeof(uint64_t));
  return code.Take();
}

GateBytes JumpBetween(ProcessAddress from, ProcessAddress to) {
  GateAssembler code(from.value());
  code.Jump(to.value());
  return code.Take();
}

GateBytes ShortJumpBetween(ProcessAddress from, ProcessAddress to) {
  GateAssembler code(from.value());
  code.Emit(ZYDIS_MNEMONIC_JMP, {code.DistanceTo(to.value(), kShortJumpSize)},
            ZYDIS_BRANCH_WIDTH_8);
  return code.Take();
}

}  // namespace bastion::monitor
