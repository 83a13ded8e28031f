#include "monitor/fast_path/fast_path.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "metadata/base/byte_reader.h"
#include "monitor/fast_path/gate_code.h"
#include "monitor/fast_path/gate_sites.h"
#include "monitor/fast_path/tokens.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {

// The count of calls that passed a gate. It lies in a memfd that all processes with the gate share,
// so the monitor can read it after they have gone.
struct GateCounter {
  GateCounter(UniqueFd opened, uint64_t& sum) : file(std::move(opened)), total(sum) {}
  ~GateCounter() {
    uint64_t count = 0;
    if (pread(file.get(), &count, sizeof count, 0) == sizeof count) total += count;
  }

  UniqueFd file;
  uint64_t& total;
};

// The part of a gate that serves one syscall instruction. gate_code.h shows its layout.
struct GateStub {
  ProcessAddress instruction;  // The syscall instruction in libc.
  ProcessAddress displaced;    // Where the instruction before it stood.
  uint64_t verdict_bytes = 0;
  std::map<uint64_t, uint64_t> last_links;  // By chain, for those that have a verdict.
  bool is_full = false;
  // The conditions of each verdict. A signal can make a call stop although it has a verdict, which
  // must not be added twice.
  std::set<std::vector<GateCondition>> verdicts;
};

// A gate's code is the heads of its stubs, and then the verdicts of all of them in the order of
// their making. They share that room, since all of it counts against the program's RLIMIT_AS.
struct Gate {
  GateSetting setting;
  std::vector<GateStub> stubs;
  ProcessAddress verdicts_end;
  std::map<ProcessAddress, size_t> stub_of_code;  // By the start of each head and verdict.
  uint64_t copied_bytes = sizeof(uint64_t);       // The first word is the count of unloads.
  std::map<int, GateOperand> tokens;
  std::shared_ptr<GateCounter> counter;
  uint64_t unload_count = 0;  // What the word of that name in the setting holds.
  bool is_closed = false;
};

namespace {

constexpr ProcessRange kGateCopies{ProcessAddress(kGateCopiesStart), kGateCopiesSize};
constexpr uint64_t kRoomForVerdicts = 4 << 20;
constexpr uint64_t kRoomForOneStub = 1 << 20;
// Set-up calls may need a verdict for each path or range, and must leave room for the others.
constexpr uint64_t kRoomForSetUpCalls = kRoomForOneStub / 2;
// A verdict costs as much as several stops, so a set-up call gets none until it has proved hot.
constexpr uint64_t kStopsBeforeSetUpVerdict = 16;
constexpr uint64_t kJumpReach = uint64_t{1} << 30;
constexpr std::string_view kGateIsFull = "the gate has no room for more stacks, paths or addresses";

ProcessAddress StubStart(const Gate& gate, const GateStub& stub) {
  return gate.setting.gate.start + ((&stub - gate.stubs.data()) * kStubHeadSize);
}

// Appends code to a stub. It is padded to whole words, since ptrace can write nothing smaller.
bool WriteAtEnd(AddressSpace& space, ProcessAddress address, GateBytes bytes) {
  bytes.resize(WholeWords(bytes.size()));
  return space.memory.Write(address, bytes);
}

bool Patch(AddressSpace& space, ProcessAddress at, const GateBytes& bytes) {
  GateBytes word(sizeof(uint64_t));
  const ProcessRange range{at, word.size()};
  if (space.memory.Fetch({&range, 1}, word.data()) != 1) return false;
  std::ranges::copy(bytes, word.begin());
  return space.memory.Write(at, word);
}

// Replaces the instruction before libc's syscall instruction with a jump to `to`.
void Divert(AddressSpace& space, LoadBias bias, const GateSite& site, ProcessAddress to) {
  const ProcessAddress from = bias.ToProcess(site.displaced.start);
  const ProcessAddress jump = site.padding ? bias.ToProcess(*site.padding) : from;
  if (Patch(space, jump, JumpBetween(jump, to)) && site.padding)
    Patch(space, from, ShortJumpBetween(from, jump));
}

// Maps the counter of calls into the process. Returns its address there, or 0 on failure.
ProcessAddress MapCounter(Gate& gate, const AddressSpace& space, const Injector& injector,
                          uint64_t& total) {
  // memfd_create needs a name in the process's memory, and this byte is always zero.
  const ProcessAddress empty_name = space.table.base + offsetof(shadow_header, version) + 7;
  const int64_t result = injector.Run({SYS_memfd_create, {empty_name.value(), MFD_CLOEXEC}});
  if (IsErrorResult(result)) return {};
  const auto fd = static_cast<uint64_t>(result);
  UniqueFd file = OpenProcFile(injector.tracee(), "fd/" + std::to_string(fd), O_RDWR);
  int64_t address = -ENOMEM;
  if (file && ftruncate(file.get(), sizeof(uint64_t)) == 0) {
    address = injector.Run({SYS_mmap, {0, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0}});
  }
  injector.Run({SYS_close, {fd}});
  if (IsErrorResult(address)) return {};
  gate.counter = std::make_shared<GateCounter>(std::move(file), total);
  return ProcessAddress(address);
}

// Maps the gate as PROT_EXEC alone, which protection keys make unreadable. Fails unless the kernel
// puts it within a jump's reach of libc.
bool MapGate(Gate& gate, const Injector& injector) {
  const uint64_t size = WholePages(gate.stubs.size() * kStubHeadSize) + kRoomForVerdicts;
  const int64_t result =
      injector.Run({SYS_mmap, {0, size, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0}});
  if (IsErrorResult(result)) return false;
  gate.setting.gate = {ProcessAddress(result), size};
  if (gate.setting.gate.start - gate.stubs.front().instruction + kJumpReach < 2 * kJumpReach)
    return true;
  injector.Run({SYS_munmap, {gate.setting.gate.start.value(), size}});
  return false;
}

// A forked child shares its parent's Gate until one of the two changes it.
Gate& OwnGate(AddressSpace& space) {
  if (space.gate.use_count() > 1) space.gate = std::make_shared<Gate>(*space.gate);
  return *space.gate;
}

// A gate that the program can read names only the places of its tokens, in the table. Returns
// whether they could be put there.
bool PlaceTokens(Gate& gate, AddressSpace& space, const std::map<int, uint64_t>& tokens) {
  uint64_t offset = SHADOW_TOKENS_OFFSET;
  for (const auto& [number, token] : tokens) {
    gate.tokens[number] = {GateOperand::Kind::kConstant, token};
    if (!gate.setting.is_readable) continue;
    if (!space.memory.Write(space.table.base + offset, BytesOf(token))) return false;
    gate.tokens[number] = {GateOperand::Kind::kThroughGs, offset};
    offset += sizeof token;
  }
  return true;
}

// The end of the gate's stubs if the syscall instruction is not diverted.
auto StubAt(Gate& gate, const Registers& registers) {
  const ProcessAddress instruction(registers.rip - kSyscallInstructionSize);
  return std::ranges::find(gate.stubs, instruction, &GateStub::instruction);
}

bool AddVerdict(AddressSpace& space, Gate& gate, GateStub& stub, uint64_t chain,
                const GateVerdict& verdict) {
  const ProcessAddress start = StubStart(gate, stub);
  const uint64_t offset = gate.verdicts_end - start;
  uint64_t& link =
      stub.last_links.try_emplace(chain, kStubHeads + (chain * kLinkSize)).first->second;
  const GateBytes code = StubVerdict(verdict, offset);
  const uint64_t size = WholeWords(code.size());
  stub.is_full = stub.verdict_bytes + size > kRoomForOneStub ||
                 size > gate.setting.gate.end() - gate.verdicts_end;
  if (stub.is_full) return false;
  gate.stub_of_code[gate.verdicts_end] = &stub - gate.stubs.data();
  gate.verdicts_end = gate.verdicts_end + size;
  stub.is_full = !WriteAtEnd(space, start + offset, code) ||
                 !space.memory.Write(start + link + sizeof(uint64_t), LinkTarget(link, offset)) ||
                 !space.memory.Write(start + link, LinkSwitch(link, true));
  if (stub.is_full) return false;
  stub.verdicts.insert(verdict.conditions);
  stub.verdict_bytes += size;
  link = offset + code.size() - kLinkSize;
  return true;
}

}  // namespace

void OpenGate(AddressSpace& space, const Injector& injector, const FilterSettings& settings,
              TokenPlace place, uint64_t& total) {
  const SyscallSet calls = settings.fast_calls;
  const auto libc = std::ranges::find_if(space.layout.modules(), [](const LoadedModule& loaded) {
    return loaded.module().kind() == ModuleKind::kCLibrary &&
           loaded.module().code().FindExport("accept4");
  });
  if (calls.none() || space.sharers != 1 || libc == space.layout.modules().end()) return;
  const std::vector<GateSite> sites = FindGateSites(libc->module(), calls);
  Gate gate{{.table = space.table.base,
             .is_readable = place == TokenPlace::kTable,
             .unload_count = kGateCopies.start}};
  for (const GateSite& site : sites) {
    gate.stubs.push_back(
        {libc->bias.ToProcess(site.displaced.end()), libc->bias.ToProcess(site.displaced.start)});
  }
  if (gate.stubs.empty() || !MapReadOnly(injector, kGateCopies) || !MapGate(gate, injector) ||
      !PlaceTokens(gate, space, settings.fast_tokens)) {
    return;
  }
  gate.verdicts_end = gate.setting.gate.start + (gate.stubs.size() * kStubHeadSize);
  const ProcessAddress counter = MapCounter(gate, space, injector, total);
  for (size_t i = 0; i < sites.size(); ++i) {
    GateStub& stub = gate.stubs[i];
    const ProcessAddress start = StubStart(gate, stub);
    gate.stub_of_code[start] = i;
    const LinkRange range = sites[i].displaced;
    const Bytes displaced = libc->module().image().BytesFrom(range.start).first(range.size);
    stub.is_full = !WriteAtEnd(space, start, StubHead(start, stub.instruction, displaced, counter));
    if (!stub.is_full) Divert(space, libc->bias, sites[i], start + (kStubEntry - range.size));
  }
  space.gate = std::make_shared<Gate>(std::move(gate));
}

void CloseGate(AddressSpace& space) {
  if (!space.gate) return;
  Gate& gate = OwnGate(space);
  gate.is_closed = true;
  for (const GateStub& stub : gate.stubs) {
    if (stub.verdicts.empty()) continue;
    space.memory.Write(StubStart(gate, stub) + kStubFirstLink, LinkSwitch(kStubFirstLink, false));
  }
}

std::string_view WhyGateCannotLearn(AddressSpace& space, const Options& options,
                                    const FilterSettings& settings, const Registers& registers) {
  const auto number = static_cast<int>(registers.orig_rax);
  if (options.contexts.flow || options.contexts.origin)
    return "the origin and flow contexts must see every call";
  if (settings.ruled[number]) return "a rule names it";
  if (!settings.fast_calls[number]) return "calls of this kind always stop";
  if (!space.gate)
    return "the program has a derived policy, or had threads or a seccomp filter before its "
           "constructors ran";
  if (space.gate->is_closed) return "the program has installed a seccomp filter of its own";
  const auto stub = StubAt(*space.gate, registers);
  if (stub == space.gate->stubs.end()) return "it is not made by one of libc's wrappers";
  if (stub->is_full) return kGateIsFull;
  if (!IsSetUpCall(number)) return {};
  if (stub->verdict_bytes > kRoomForSetUpCalls) return kGateIsFull;
  if (++space.stops_at_gate[number] < kStopsBeforeSetUpVerdict)
    return "each process makes it only a few times";
  return {};
}

std::string_view TeachGate(AddressSpace& space, const Registers& registers,
                           const Snapshot& snapshot) {
  GateConditions conditions = ConditionsOf(snapshot, registers, space.gate->setting);
  if (!conditions.obstacle.empty()) return conditions.obstacle;
  if (StubAt(*space.gate, registers)->verdicts.contains(conditions.all)) {
    return "a signal interrupted it, or a library has lowered the grade of an argument";
  }
  GateVerdict verdict{space.gate->tokens.at(snapshot.call.number), std::move(conditions.all)};
  Gate& gate = OwnGate(space);
  if (const auto& pointee = conditions.pointee) {
    const ProcessAddress copy = kGateCopies.start + gate.copied_bytes;
    const GateBytes bytes(pointee->bytes.begin(), pointee->bytes.end());
    if (WholeWords(bytes.size()) > kGateCopies.end() - copy || !WriteAtEnd(space, copy, bytes))
      return kGateIsFull;
    gate.copied_bytes += WholeWords(bytes.size());
    verdict.replacement = {pointee->argument, copy};
  }
  if (!AddVerdict(space, gate, *StubAt(gate, registers), ChainOf(registers.rsp), verdict))
    return kGateIsFull;
  return "it came with a new stack, path or address";
}

void TellGateOfUnloads(AddressSpace& space) {
  const uint64_t count = space.layout.unload_count();
  if (!space.gate || space.gate->unload_count == count) return;
  Gate& gate = OwnGate(space);
  gate.unload_count = count;
  if (!space.memory.Write(gate.setting.unload_count, BytesOf(count))) CloseGate(space);
}

bool LeaveGate(AddressSpace& space, Tracee tracee, Registers& registers) {
  const ProcessAddress pc(registers.rip);
  if (!space.gate || !space.gate->setting.gate.Contains(pc)) return false;
  const Gate& gate = *space.gate;
  const GateStub& stub = gate.stubs[std::prev(gate.stub_of_code.upper_bound(pc))->second];
  const uint64_t offset = pc - StubStart(gate, stub);
  const bool is_entering = offset == kStubEntry - (stub.instruction - stub.displaced);
  const bool is_saving = offset >= kStubEntry && offset < kStubFirstLink;
  if (!is_entering && !is_saving) {
    Memory memory;
    memory.Begin(space.memory.Through(tracee));
    ProcessAddress slot(registers.rsp - kSavedRegisterDepth);
    for (auto* saved : {&registers.r9, &registers.rdi, &registers.rsi}) {
      *saved = memory.Get<uint64_t>(std::exchange(slot, slot + sizeof(uint64_t))).value_or(0);
    }
  }
  registers.rip = (is_entering ? stub.displaced : stub.instruction).value();
  if (offset >= kStubAfterSyscall && offset < kStubMiss) registers.rip += kSyscallInstructionSize;
  if (!is_entering) registers.rcx = registers.r11 = 0;  // Hide the shadow table's address.
  tracee.SetRegisters(registers);
  return !is_entering;
}

bool OverlapsGate(const AddressSpace& space, const RangeSet& ranges) {
  return space.gate && (ranges.Overlaps(space.gate->setting.gate) || ranges.Overlaps(kGateCopies));
}

}  // namespace bastion::monitor
