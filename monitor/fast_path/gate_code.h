// The machine code of a gate. It has one stub for each syscall instruction of libc that is diverted
// to it. A stub is laid out like this:
//
//   pass:     syscall; restore; count the call; jump to just after libc's syscall instruction
//   miss:     restore; jump to libc's syscall instruction, which stops at the monitor
//             the displaced instruction: libc jumps to here from the place where it stood
//   entry:    save the registers that a verdict may replace
//             link, to the next instruction unless the gate has been closed
//             jump to the head of the chain for this stack pointer
//   heads:    a link for each chain
//
// Its verdicts lie anywhere further on in the gate:
//
//   verdict:  load the call's token into r9; test each condition, and on a mismatch jump to the
//             link below; point the path or address at the monitor's copy; jump to pass
//             link, to the next verdict of its chain
//
// A link is two words. The first is a jump to `miss` until the monitor has written a jump to a
// verdict into the second. The monitor then opens the link by changing one byte, which is safe
// while other threads run through the stub.
//
// The token is loaded before the first comparison, so code that jumps past a comparison has no
// token. The comparisons use only rcx and r11, which a system call overwrites anyway.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "monitor/fast_path/gate_conditions.h"

namespace bastion::monitor {

// Offsets from the start of a stub.
inline constexpr uint64_t kStubAfterSyscall = 2;
inline constexpr uint64_t kStubMiss = 44;
inline constexpr uint64_t kStubEntry = 81;
inline constexpr uint64_t kStubFirstLink = 112;
inline constexpr uint64_t kLinkSize = 16;
inline constexpr uint64_t kStubChains = 256;
inline constexpr uint64_t kStubHeads = 160;
inline constexpr uint64_t kStubHeadSize = kStubHeads + (kStubChains * kLinkSize);

// Verdicts are spread over chains by their stack pointers, so that a call tries only a few. The
// hash uses the high bits too, since the stacks of threads differ only in those.
inline constexpr uint32_t kChainMultiplier = 0x61c88647;
inline constexpr int kChainShift = 32 - std::countr_zero(kStubChains);
constexpr uint64_t ChainOf(uint64_t stack_pointer) {
  return static_cast<uint32_t>(stack_pointer * kChainMultiplier) >> kChainShift;
}

inline constexpr uint64_t kJumpSize = 5;
inline constexpr uint64_t kShortJumpSize = 2;
inline constexpr uint64_t kLongestDisplaced = 8;
// r9, rdi and rsi are saved in this order, upwards from this far below the stack pointer. That is
// just beyond the red zone.
inline constexpr int64_t kSavedRegisterDepth = 152;

// An argument that the kernel is given in place of the program's.
struct GateReplacement {
  GateOperand argument;  // rdi or rsi.
  ProcessAddress copy;
};

struct GateVerdict {
  GateOperand token;
  std::vector<GateCondition> conditions;
  std::optional<GateReplacement> replacement;
};

using GateBytes = std::vector<uint8_t>;

// All of these throw Failure if a jump cannot reach its target.

// The code of a stub up to its first verdict. `instruction` is libc's syscall
// instruction. If `counter` is 0, calls are not counted.
GateBytes StubHead(ProcessAddress stub, ProcessAddress instruction,
                   std::span<const uint8_t> displaced, ProcessAddress counter);
// The code of a verdict that starts at `offset` in a stub, and the closed link after it.
GateBytes StubVerdict(const GateVerdict& verdict, uint64_t offset);
// The first word of the link at `offset` in a stub. Its open and closed forms differ in one byte.
GateBytes LinkSwitch(uint64_t offset, bool open);
// Its second word, which leads to another offset.
GateBytes LinkTarget(uint64_t offset, uint64_t target);

GateBytes JumpBetween(ProcessAddress from, ProcessAddress to);
GateBytes ShortJumpBetween(ProcessAddress from, ProcessAddress to);

}  // namespace bastion::monitor
