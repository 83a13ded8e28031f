#include "monitor/fast_path/known_verdicts.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <bit>

#include "metadata/syscalls/syscall_table.h"

namespace bastion::monitor {
namespace {

constexpr uint64_t kChecksBeforeLearning = 16;  // Most threads make no call often.
constexpr size_t kMostCallSites = 64;
constexpr size_t kMostVerdictsOfSite = 8;
constexpr size_t kMostConditions = 256;

// By their numbers in machine code. At a stop, the call's number is no longer in rax.
constexpr std::array kEncodedRegisters{&Registers::orig_rax, &Registers::rcx, &Registers::rdx,
                                       &Registers::rbx,      &Registers::rsp, &Registers::rbp,
                                       &Registers::rsi,      &Registers::rdi, &Registers::r8,
                                       &Registers::r9,       &Registers::r10};

struct StoppedThread {
  [[gnu::always_inline]] bool Get(const GateOperand& operand, uint64_t& value) const {
    using enum GateOperand::Kind;
    if (operand.kind == kMemory) return memory.Read(ProcessAddress(operand.value), &value, 8);
    value = operand.value;
    if (operand.kind == kRegister) value = registers.*kEncodedRegisters.at(operand.value);
    if (operand.kind == kShadowStackPointer) value = thread.ShadowStackPointer().value();
    return operand.kind < kThroughGs;
  }

  bool Meets(const GateCondition& condition) const {
    uint64_t actual = 0;
    uint64_t expected = 0;
    return Get(condition.actual, actual) && Get(condition.expected, expected) &&
           ((actual ^ expected) & condition.mask) == 0;
  }

  Tracee thread;
  const Registers& registers;
  Memory& memory;
};

}  // namespace

// The flow and origin contexts keep track of each call, and --fast has to learn from each stop.
SyscallSet RepeatableCalls(const Options& options, const FilterSettings& settings) {
  SyscallSet calls;
  if (options.fast || options.contexts.flow || options.contexts.origin) return calls;
  for (const SensitiveCall& call : SensitiveCalls()) calls[call.number] = !RunsProgram(call.number);
  calls &= ~GuardedCalls(settings).reset(SYS_mmap).reset(SYS_mprotect);
  return calls & options.sensitive;
}

KnownVerdicts::CallSite* KnownVerdicts::SiteOf(const Registers& registers) {
  const auto found = std::ranges::find_if(sites_, [&](const CallSite& site) {
    return site.sp == registers.rsp && site.pc == registers.rip &&
           site.number == registers.orig_rax;
  });
  return found != sites_.end() ? &*found : nullptr;
}

[[gnu::hot]] bool KnownVerdicts::Passes(uint64_t epoch, Tracee thread, const Registers& registers,
                                        MemorySource& source, Memory& memory) {
  if (epoch != epoch_) {
    *this = {};
    epoch_ = epoch;
  }
  CallSite* site = SiteOf(registers);
  if (site == nullptr) return false;
  memory.Begin(source, &site->plan);
  const StoppedThread stopped{thread, registers, memory};
  const bool passes = std::ranges::any_of(site->verdicts, [&](const auto& conditions) {
    return std::ranges::all_of(conditions, [&](const auto& each) { return stopped.Meets(each); });
  });
  if (passes) memory.RevisePlan();
  return passes;
}

bool KnownVerdicts::IsWorthLearning(const Registers& registers) {
  if (++full_checks_ < kChecksBeforeLearning) return false;
  if (SiteOf(registers) == nullptr) {
    if (sites_.size() == kMostCallSites) sites_.erase(sites_.begin());
    sites_.push_back({registers.orig_rax, registers.rip, registers.rsp});
  }
  const uint64_t checks = ++SiteOf(registers)->full_checks;
  return checks > 1 && std::has_single_bit(checks);
}

void KnownVerdicts::Learn(const Snapshot& snapshot, const Registers& registers,
                          ProcessAddress table) {
  GateConditions conditions = ConditionsOf(snapshot, registers, {.table = table});
  if (!conditions.obstacle.empty() || conditions.all.size() > kMostConditions) return;
  auto& verdicts = SiteOf(registers)->verdicts;
  if (std::ranges::count(verdicts, conditions.all) != 0) return;
  if (verdicts.size() == kMostVerdictsOfSite) verdicts.erase(verdicts.begin());
  verdicts.push_back(std::move(conditions.all));
}

}  // namespace bastion::monitor
