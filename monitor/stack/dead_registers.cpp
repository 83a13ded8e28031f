#include "monitor/stack/dead_registers.h"

#include <array>
#include <set>
#include <span>
#include <vector>

#include "metadata/analysis/effect.h"

namespace bastion::monitor {
namespace {

using analysis::Flow;
using RegisterMask = uint16_t;  // A bit for each analysis::Register.

constexpr size_t kMostInstructionsFollowed = 512;
constexpr std::array kSyscallArguments{analysis::kRdi, analysis::kRsi, analysis::kRdx,
                                       analysis::kR10, analysis::kR8,  analysis::kR9};

RegisterMask BitOf(ZydisRegister reg) {
  const uint8_t number = analysis::GeneralRegister(reg);
  return number == analysis::kNoRegister ? 0 : 1 << number;
}

struct RegisterUse {
  RegisterMask read = 0;
  RegisterMask replaced = 0;  // Written as a whole, whatever the flags are.
};

RegisterUse UseIn(Bytes bytes) {
  ZydisDecodedInstruction decoded;
  analysis::ZydisOperands operands;
  if (!analysis::DecodeFully(bytes, decoded, operands)) return {.read = UINT16_MAX};
  RegisterUse use{.read = analysis::EffectOf(bytes, {}).read};
  for (const ZydisDecodedOperand& operand : std::span(operands).first(decoded.operand_count)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      use.read |= BitOf(operand.mem.base) | BitOf(operand.mem.index);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER && operand.size >= 32 &&
               (operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0) {
      use.replaced |= BitOf(operand.reg.value);
    }
  }
  return use;
}

// No caller counts on an argument register across a call of an exported function. Within the
// library, a compiler may know that a function leaves one alone.
RegisterMask ClobberedForCallers(const Module& module, FunctionIndex function) {
  if (module.WrapperAt(function) != nullptr) return UINT16_MAX;
  const LinkRange range = module.code().RangeOf(function);
  RegisterMask clobbered = 0;
  LinkAddress address = range.start;
  for (size_t i = 0; i < kMostInstructionsFollowed && range.Contains(address); ++i) {
    const Bytes bytes = module.image().BytesFrom(address);
    clobbered |= UseIn(bytes).replaced;
    address = analysis::Decode(bytes, address).end();
  }
  return clobbered;
}

// One way through the code, with the registers that still hold what the kernel was given.
struct CodePath {
  LinkAddress address;
  RegisterMask held;
  std::vector<LinkAddress> returns;  // Of the calls that it has entered.

  auto operator<=>(const CodePath&) const = default;
};

RegisterMask LiveAfter(const Module& module, FunctionIndex function, CodePath start) {
  RegisterMask live = 0;
  RegisterMask returned = 0;
  std::set<CodePath> seen;
  for (std::vector<CodePath> paths{std::move(start)}; !paths.empty();) {
    CodePath path = std::move(paths.back());
    paths.pop_back();
    path.held &= ~live;
    if (path.held == 0 || !seen.insert(path).second) continue;
    const Bytes bytes = module.image().BytesFrom(path.address);
    const analysis::Instruction instruction = analysis::Decode(bytes, path.address);
    const bool is_opaque = instruction.flow == Flow::kSyscall ||
                           (instruction.is_transfer() && !instruction.is_direct());
    const RegisterUse use = UseIn(bytes);
    live |= is_opaque || seen.size() > kMostInstructionsFollowed ? path.held : path.held & use.read;
    path.held &= ~use.replaced;
    if (instruction.flow == Flow::kReturn && path.returns.empty()) {
      returned |= path.held;
    } else if (instruction.flow == Flow::kReturn) {
      path.address = path.returns.back();
      path.returns.pop_back();
      paths.push_back(std::move(path));
      continue;
    }
    if (instruction.flow == Flow::kCall) path.returns.push_back(instruction.end());
    if (instruction.is_direct()) paths.push_back({instruction.target, path.held, path.returns});
    if (!instruction.ends_run() && instruction.flow != Flow::kCall)
      paths.push_back({instruction.end(), path.held, path.returns});
  }
  return live | (returned & ~ClobberedForCallers(module, function));
}

}  // namespace

ArgumentSet DeadArgumentsAfter(const Module& module, FunctionIndex function, LinkAddress end) {
  if (module.kind() != ModuleKind::kCLibrary) return {};
  RegisterMask arguments = 0;
  for (const analysis::Register each : kSyscallArguments) arguments |= 1 << each;
  const RegisterMask live = LiveAfter(module, function, {end, arguments});
  ArgumentSet dead;
  for (size_t i = 0; i < dead.size(); ++i) dead[i] = (live >> kSyscallArguments[i] & 1) == 0;
  return dead;
}

}  // namespace bastion::monitor
