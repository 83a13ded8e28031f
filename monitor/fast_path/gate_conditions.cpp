#include "monitor/fast_path/gate_conditions.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <set>

#include "metadata/syscalls/syscall_table.h"
#include "monitor/contexts/pointee.h"
#include "monitor/seccomp/filter.h"

namespace bastion::monitor {
namespace {

constexpr size_t kMaxGateFrames = 64;
constexpr uint64_t kGateWord = sizeof(uint64_t);
constexpr uint64_t kMostSavedWords = 7;  // A return address and six registers.
// Registers by their numbers in machine code. The arguments are in rdi, rsi, rdx, r10, r8 and r9.
constexpr uint64_t kEncodedRax = 0;
constexpr uint64_t kEncodedRsp = 4;
constexpr uint64_t kEncodedRbp = 5;
constexpr std::array<uint64_t, 6> kEncodedArguments{7, 6, 2, 10, 8, 9};

GateOperand Constant(uint64_t value) { return {GateOperand::Kind::kConstant, value}; }
GateOperand InMemory(ProcessAddress at) { return {GateOperand::Kind::kMemory, at.value()}; }
GateOperand InRegister(uint64_t number) { return {GateOperand::Kind::kRegister, number}; }
GateOperand InArgument(int position) { return InRegister(kEncodedArguments.at(position)); }

constexpr uint64_t MaskOf(bool is_wide) { return is_wide ? UINT64_MAX : UINT32_MAX; }

constexpr std::string_view kOddFrame =
    "a frame on its stack has a layout that the gate cannot follow";
constexpr std::string_view kOddArgument = "its check covers memory that the kernel is not given";

class ConditionList {
 public:
  ConditionList(const Snapshot& snapshot, const Registers& registers, const GateSetting& setting)
      : snapshot_(snapshot),
        call_(snapshot.call),
        parameters_(FindSensitiveCall(call_.number)->parameters),
        frames_(snapshot.stack.frames),
        registers_(registers),
        setting_(setting) {}

  // The conditions that tell verdicts apart most often come first.
  GateConditions Build() && {
    Add({InRegister(kEncodedRsp), Constant(registers_.rsp)});
    Add({InRegister(kEncodedRax), Constant(call_.number), UINT32_MAX});
    AddTokenLimits();
    AddKindOfStack();
    if (!result_.obstacle.empty()) return std::move(result_);
    if (call_.number == SYS_mprotect) AddDistanceFromGate();
    for (size_t i = 0; i + 1 < frames_.size(); ++i) AddFrame(i);
    if (const auto pointer = snapshot_.stack.shadow_pointer) AddShadowStack(*pointer);
    for (const Frame& frame : frames_) AddStamp(frame);
    for (const ComparedArgument& argument : *snapshot_.compared) {
      argument.pointee ? AddEntries(argument) : AddArgument(argument);
    }
    AddCodeConstants();
    return std::move(result_);
  }

 private:
  bool is_for_gate() const { return setting_.gate.size != 0; }

  void Add(const GateCondition& condition) { result_.all.push_back(condition); }

  void Require(bool holds, std::string_view obstacle) {
    if (!holds && result_.obstacle.empty()) result_.obstacle = obstacle;
  }

  GateOperand InTable(uint64_t offset) const {
    if (setting_.is_readable) return {GateOperand::Kind::kThroughGs, offset};
    return InMemory(setting_.table + offset);
  }

  // Adds that some bytes stay as they are. `start` is an offset if they are in the table. Only
  // aligned words are read, which cannot reach into another page.
  void AddUnchanged(uint64_t start, uint64_t size, bool is_in_table) {
    for (uint64_t word = start & -kGateWord; size != 0; word += kGateWord) {
      const uint64_t skipped = start - word;
      const uint64_t taken = std::min(size, kGateWord - skipped);
      const uint64_t mask = (UINT64_MAX >> (8 * (kGateWord - taken))) << (8 * skipped);
      const ProcessAddress address = is_in_table ? setting_.table + word : ProcessAddress(word);
      const auto value = snapshot_.memory.Get<uint64_t>(address);
      Require(value.has_value(), kOddArgument);
      Add({is_in_table ? InTable(word) : InMemory(address), Constant(value.value_or(0) & mask),
           mask});
      start += taken;
      size -= taken;
    }
  }

  // Returns the unit that an entry of a root or a directory names, and adds that it still does.
  uint32_t UnitAt(Tree tree, uint64_t offset) {
    if (MayMove(tree) && entries_.insert(offset).second)
      AddUnchanged(offset, sizeof(uint32_t), true);
    return snapshot_.memory.Get<uint32_t>(setting_.table + offset).value_or(SHADOW_ABSENT);
  }

  // Only a module of policy version 1 takes a leaf of bindings from its page. The monitor forgets
  // its verdicts when one is loaded, but a gate keeps them.
  bool MayMove(Tree tree) const {
    const auto is_older = [](const LoadedModule& loaded) {
      return loaded.module().policy() != nullptr && loaded.module().policy()->version() == 1;
    };
    return tree == Tree::kEntries || is_for_gate() ||
           std::ranges::any_of(snapshot_.layout.modules(), is_older);
  }

  // Returns the offset of an address's shadow value, and adds that it stays there.
  uint64_t ValueOffset(Tree tree, uint64_t address) {
    const int64_t root = tree == Tree::kEntries ? SHADOW_ENTRIES_ROOT : SHADOW_TOP_OFFSET;
    const uint32_t directory = UnitAt(tree, shadow_root_entry(root, address));
    return shadow_value_offset(UnitAt(tree, shadow_directory_entry(directory, address)), address);
  }

  // A call that the filter would stop in spite of its token must never leave the gate with one.
  void AddTokenLimits() {
    for (const auto& [position, mask, value, is_copy] : TokenLimits(call_.number)) {
      if (is_copy) {
        if (is_for_gate()) AddPointee(position);
      } else {
        Require((call_.arguments[position] & mask) == value,
                "it names a peer, a file or a place to map, or makes memory executable");
        Add({InArgument(position), Constant(value), mask});
      }
    }
  }

  GateOperand Behind(int position, GateOperand::Kind kind, uint64_t offset) const {
    return {kind, offset, static_cast<uint8_t>(kEncodedArguments.at(position)),
            setting_.is_readable ? ProcessAddress() : setting_.table};
  }

  // Adds that the words from `first` on hold these bytes. If `classes` are given, the bytes are
  // shadow values, and those that are in no class mean nothing.
  void AddBytes(GateOperand first, Bytes bytes, Bytes classes = {}) {
    for (size_t start = 0; start < bytes.size(); start += kGateWord, first.value += kGateWord) {
      GateCondition condition{first, Constant(0), 0};
      for (size_t i = start; i < std::min(bytes.size(), start + kGateWord); ++i) {
        if (!classes.empty() && classes[i] == SHADOW_CLASS_NONE) continue;
        condition.expected.value |= uint64_t{bytes[i]} << (8 * (i - start));
        condition.mask |= uint64_t{UINT8_MAX} << (8 * (i - start));
      }
      if (condition.mask != 0) Add(condition);
    }
  }

  void AddPointee(int position) {
    if (position >= std::ssize(parameters_)) return Require(false, kOddArgument);
    const Parameter& parameter = parameters_[position];
    const uint64_t address = call_.arguments[position];
    uint64_t length = 0;
    if (HasLength(parameter.shape)) {
      const Shape shape = parameters_[parameter.length].shape;
      length = Narrow(shape, call_.arguments[parameter.length]);
      Add({InArgument(parameter.length), Constant(length), MaskOf(shape != Shape::kInt)});
    }
    auto pointee = ReadPointee(snapshot_.memory, parameter, ProcessAddress(address), length);
    if (!pointee || pointee->bytes.size() > PATH_MAX) {
      return Require(false, "its path or address is unreadable or too long");
    }
    const uint64_t size = WholeWords(pointee->bytes.size());
    // Read-only memory passes because of where it is. Other memory passes because of what it holds.
    may_lie_anywhere_ = is_for_gate() && size != 0 && (address % kPageSize) + size <= kPageSize &&
                        !snapshot_.layout.IsConstant(pointee->address, pointee->data());
    if (may_lie_anywhere_) {
      using enum GateOperand::Kind;
      Add({InArgument(position), Constant(0), UINT64_MAX << SHADOW_ADDRESS_BITS});
      Add({Behind(position, kPastPointer, size - 1), InArgument(position), -kPageSize});
      AddBytes(Behind(position, kPointee, 0), pointee->data());
    } else {
      Add({InArgument(position), Constant(address)});
      AddUnchanged(address, pointee->bytes.size(), false);
    }
    result_.pointee = {InArgument(position), std::move(pointee->bytes)};
  }

  // The entries of a path or an address must be those with which it has passed.
  void AddEntries(const ComparedArgument& argument) {
    if (argument.position >= 0 && call_.arguments[argument.position] == 0)
      return Add({InArgument(argument.position), Constant(0)});
    if (argument.position >= 0 && !is_for_gate()) AddPointee(argument.position);
    if (argument.position < 0 || !result_.pointee ||
        result_.pointee->argument != InArgument(argument.position)) {
      return Require(false, kOddArgument);
    }
    if (!snapshot_.shadow.exists()) return;
    uint64_t address = call_.arguments[argument.position];
    if (may_lie_anywhere_ && argument.pointee == Tree::kEntries) {
      std::vector<uint8_t> values(result_.pointee->bytes.size());
      std::vector<uint8_t> classes(values.size());
      snapshot_.shadow.Read(Tree::kEntries, ProcessAddress(address), values, classes);
      AddBytes(Behind(argument.position, GateOperand::Kind::kEntry, SHADOW_PAGE_SIZE), classes);
      return AddBytes(Behind(argument.position, GateOperand::Kind::kEntry, 0), values, classes);
    }
    if (may_lie_anywhere_) Add({InArgument(argument.position), Constant(address)});
    for (const uint64_t end = address + result_.pointee->bytes.size(); address < end;) {
      const uint64_t size = std::min(end - address, kPageSize - (address % kPageSize));
      const uint64_t offset = ValueOffset(*argument.pointee, address);
      AddUnchanged(offset + SHADOW_PAGE_SIZE, size, true);
      AddUnchanged(offset, size, true);
      address += size;
    }
  }

  // Only the monitor may judge an mprotect that could reach the gate. The range must be shorter
  // than a block, and start in one that ends a whole block away from the gate.
  void AddDistanceFromGate() {
    constexpr uint64_t kLargestBlock = uint64_t{64} << 20;
    for (uint64_t block = kLargestBlock; block > call_.arguments[1]; block /= 2) {
      const ProcessAddress start(call_.arguments[0] & -block);
      if (start < setting_.gate.end() && setting_.gate.start < start + (2 * block)) continue;
      Add({InArgument(0), Constant(start.value()), -block});
      return Add({InArgument(1), Constant(0), -block});
    }
    Require(false, "its range is too large, or too near to the gate");
  }

  // A stack with a signal frame or a coroutine is valid only in the light of events that the gate
  // cannot see. One that passes through a plugin is valid until a library is unloaded.
  void AddKindOfStack() {
    const Stack& stack = snapshot_.stack;
    bool has_plugin = false;
    bool is_plain = stack.end == StackEnd::kRoot && stack.is_threads_own;
    for (const Frame& frame : frames_) {
      const LoadedModule* loaded = snapshot_.layout.ModuleWithCodeAt(frame.pc - 1);
      is_plain &= frame.kind <= FrameKind::kCall && loaded != nullptr;
      has_plugin |= loaded != nullptr && loaded->late;
    }
    Require(is_plain, "it is made in a signal handler, or on a coroutine's stack");
    Require(frames_.size() <= kMaxGateFrames, "its stack is more than 64 frames deep");
    if (has_plugin && is_for_gate())
      Add({InMemory(setting_.unload_count), Constant(snapshot_.layout.unload_count())});
  }

  // Whether the frame's caller can be found from rsp, the pc and this rbp, with no other register.
  bool Unwinds(size_t index, std::optional<uint64_t> rbp) const {
    FrameRegisters registers;
    registers.Set(FrameRegisters::kStackPointer,
                  index == 0 ? registers_.rsp : frames_[index - 1].cfa.value());
    registers.Set(FrameRegisters::kFramePointer, rbp);
    registers.Set(FrameRegisters::kProgramCounter, frames_[index].pc.value());
    return frames_[index].place->rule->Apply(registers, snapshot_.memory) == frames_[index].cfa;
  }

  void AddFrame(size_t index) {
    const ProcessAddress slot = frames_[index].cfa - kGateWord;
    const uint64_t return_address = frames_[index + 1].pc.value();
    if (!Unwinds(index, std::nullopt)) AddFramePointer(index, (slot - kGateWord).value());
    Require(snapshot_.memory.Get<uint64_t>(slot) == return_address, kOddFrame);
    Add({InMemory(slot), Constant(return_address)});
  }

  void AddShadowStack(ProcessAddress pointer) {
    Add({{GateOperand::Kind::kShadowStackPointer}, Constant(pointer.value())});
    for (size_t i = 1; i < frames_.size(); ++i, pointer = pointer + kGateWord) {
      Require(snapshot_.memory.Get<uint64_t>(pointer) == frames_[i].pc.value(), kOddFrame);
      Add({InMemory(pointer), Constant(frames_[i].pc.value())});
    }
  }

  // A frame's rbp is still in the register, or an inner frame has saved it. Every such place that
  // holds the value now becomes a condition.
  void AddFramePointer(size_t index, uint64_t rbp) {
    const size_t before = result_.all.size();
    if (registers_.rbp == rbp) Add({InRegister(kEncodedRbp), Constant(rbp)});
    ProcessAddress bottom(registers_.rsp);
    for (size_t inner = 0; inner < index; bottom = frames_[inner++].cfa) {
      const ProcessAddress cfa = frames_[inner].cfa;
      for (auto at = std::max(bottom, cfa - (kMostSavedWords * kGateWord)); at < cfa;
           at = at + kGateWord) {
        if (snapshot_.memory.Get<uint64_t>(at) != rbp) continue;
        Add({InMemory(at), Constant(rbp)});
      }
    }
    Require(result_.all.size() > before && Unwinds(index, rbp), kOddFrame);
  }

  // Returns where the shadow table holds a word of a binding, and adds that it is still a binding.
  GateOperand BoundWord(ProcessAddress word) {
    Require(word.value() % kGateWord == 0 && snapshot_.shadow.ReadBinding<uint64_t>(word),
            kOddFrame);
    const uint64_t offset = ValueOffset(Tree::kBindings, word.value());
    AddUnchanged(offset + SHADOW_PAGE_SIZE, kGateWord, true);
    return InTable(offset);
  }

  // Adds that a word of a binding keeps its present value, and returns that.
  uint64_t AddFixedWord(ProcessAddress word) {
    const uint64_t value = snapshot_.shadow.ReadBinding<uint64_t>(word).value_or(0);
    Add({BoundWord(word), Constant(value)});
    return value;
  }

  void AddStamp(const Frame& frame) {
    const facts::Site* site = frame.is_compiled() ? frame.place->site : nullptr;
    if (site == nullptr || site->binding() == 0 || frame.cfa.value() == 0) return;
    if (!frame.place->module().facts()->bindings()->Get(site->binding() - 1)->stamped()) return;
    // A stamp that shows damage makes the check read the damage log, which the gate cannot do.
    static_assert(offsetof(shadow_stamp, binding) == 0);
    Require((AddFixedWord(frame.cfa - kGateWord) & SHADOW_STAMP_DAMAGED) == 0,
            "the program has recorded damage");
  }

  // An argument that may be one of several constants is compared with its present value, and so is
  // a parameter that has no register. Each other value gets a verdict of its own.
  void AddArgument(const ComparedArgument& argument) {
    // The gate gives the kernel its token in that place.
    if (argument.position == kTokenArgument && is_for_gate()) return;
    if (argument.position < 0) {
      if (!argument.slot) return;
      AddFixedWord(*argument.slot + offsetof(shadow_slot, expected));
      AddFixedWord(*argument.slot + offsetof(shadow_slot, passed));
      return;
    }
    const GateOperand expected = argument.is_constant || !argument.slot
                                     ? Constant(call_.arguments[argument.position])
                                     : BoundWord(*argument.slot + offsetof(shadow_slot, expected));
    Add({InArgument(argument.position), expected, MaskOf(argument.is_wide)});
    if (!argument.slot) return;
    Add({BoundWord(*argument.slot + offsetof(shadow_slot, passed)), expected,
         MaskOf(argument.is_wide)});
  }

  // Adds the arguments that the machine code on the stack fixes, such as flags that libc passes.
  void AddCodeConstants() {
    for (int i = 0; i < std::ssize(parameters_); ++i) {
      const Shape shape = parameters_[i].shape;
      if (IsGraded(shape) && !snapshot_.origin().arguments[i].constants.empty()) {
        AddArgument({i, shape != Shape::kInt, true});
      }
    }
  }

  const Snapshot& snapshot_;
  const Syscall& call_;
  const std::vector<Parameter>& parameters_;
  const std::vector<Frame>& frames_;
  const Registers& registers_;
  const GateSetting& setting_;
  GateConditions result_;
  bool may_lie_anywhere_ = false;  // The path or address is compared wherever its argument points.
  std::set<uint64_t> entries_;     // The offsets that UnitAt has been given.
};

}  // namespace

GateConditions ConditionsOf(const Snapshot& snapshot, const Registers& registers,
                            const GateSetting& setting) {
  return ConditionList(snapshot, registers, setting).Build();
}

}  // namespace bastion::monitor
