// The gate's machine code, disassembled and run in this process. Protection keys only hide the code
// from the program, so running it needs none.
#include "monitor/fast_path/gate_code.h"

#include <Zydis/Zydis.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <string>

#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

constexpr uint64_t kTestToken = 0x8123456789abcdef;
constexpr std::array<uint8_t, 5> kLoadMmapNumber{0xb8, SYS_mmap, 0, 0, 0};  // mov $SYS_mmap, %eax

GateOperand ConstantOf(uint64_t value) { return {GateOperand::Kind::kConstant, value}; }
GateOperand WordOf(const uint64_t& word) {
  return {GateOperand::Kind::kMemory, reinterpret_cast<uint64_t>(&word)};
}
GateOperand RegisterOf(ZydisRegister name) {
  return {GateOperand::Kind::kRegister, static_cast<uint64_t>(ZydisRegisterGetId(name))};
}

// One line for each instruction, which starts with its address in decimal.
std::vector<std::string> Disassemble(const GateBytes& code, uint64_t start) {
  std::vector<std::string> lines;
  ZydisDisassembledInstruction instruction;
  for (size_t at = 0; at < code.size(); at += instruction.info.length) {
    if (ZYAN_FAILED(ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, start + at, &code[at],
                                          code.size() - at, &instruction))) {
      return {};
    }
    lines.push_back(std::to_string(start + at) + ": " + instruction.text);
  }
  return lines;
}

TEST(GateCodeTest, StubHasItsPartsAtTheDeclaredOffsets) {
  const auto at = [](uint64_t offset, const char* text) {
    return std::to_string(offset) + ": " + text;
  };
  const GateBytes head = StubHead(ProcessAddress(0), ProcessAddress(0x1000), kLoadMmapNumber,
                                  ProcessAddress(0x7f0012345000));
  std::vector<std::string> expected{"0: syscall",
                                    at(kStubAfterSyscall, "mov r9, [rsp-0x98]"),
                                    "10: mov rdi, [rsp-0x90]",
                                    "18: mov rsi, [rsp-0x88]",
                                    "26: mov rcx, 0x7F0012345000",
                                    "36: inc [rcx]",
                                    "39: jmp 0x0000000000001002",
                                    at(kStubMiss, "mov r9, [rsp-0x98]"),
                                    "52: mov rdi, [rsp-0x90]",
                                    "60: mov rsi, [rsp-0x88]",
                                    "68: jmp 0x0000000000001000",
                                    "73: int3",
                                    "74: int3",
                                    "75: int3",
                                    "76: mov eax, 0x09",
                                    at(kStubEntry, "mov [rsp-0x98], r9"),
                                    "89: mov [rsp-0x90], rdi",
                                    "97: mov [rsp-0x88], rsi",
                                    at(kStubFirstLink, "test eax, 0xFFFFFFB7"),
                                    "128: imul ecx, esp, 0x61C88647",
                                    "134: shr ecx, 0x18",
                                    "137: shl ecx, 0x04",
                                    "140: mov r11, 0xA0",
                                    "147: add rcx, r11",
                                    "150: jmp rcx"};
  for (uint64_t word = kStubHeads; word < kStubHeadSize; word += sizeof word)
    expected.push_back(at(word, "jmp 0x000000000000002C"));
  std::vector<std::string> lines = Disassemble(head, 0);
  std::erase_if(lines, [](const std::string& line) { return line.find(": nop") != line.npos; });
  EXPECT_EQ(lines, expected);
}

TEST(GateCodeTest, ShortConstantsMoveNoPart) {
  const GateBytes head =
      StubHead(ProcessAddress(0), ProcessAddress(0x1000), kLoadMmapNumber, ProcessAddress(0));
  const std::vector<std::string> lines = Disassemble(head, 0);
  EXPECT_THAT(lines, testing::IsSupersetOf({"44: mov r9, [rsp-0x98]", "81: mov [rsp-0x98], r9",
                                            "160: jmp 0x000000000000002C"}));
  EXPECT_THAT(lines, testing::Each(testing::Not(testing::HasSubstr("inc"))));
}

TEST(GateCodeTest, VerdictLoadsItsTokenFirstAndReplacesAnArgumentLast) {
  const GateVerdict verdict{{GateOperand::Kind::kThroughGs, 0xf00},
                            {{RegisterOf(ZYDIS_REGISTER_RAX), ConstantOf(2)}},
                            {{RegisterOf(ZYDIS_REGISTER_RSI), ProcessAddress(0x1234)}}};
  using testing::EndsWith;
  GateBytes code = StubVerdict(verdict, 200);
  code.resize(code.size() - kLinkSize + kJumpSize);
  EXPECT_THAT(Disassemble(code, 200),
              testing::ElementsAre(
                  EndsWith("mov r9, gs:[0x0000000000000F00]"), EndsWith("mov rcx, 0x02"),
                  EndsWith("xor rcx, rax"), testing::HasSubstr("jnz"), EndsWith("mov rsi, 0x1234"),
                  EndsWith("jmp 0x0000000000000000"), EndsWith("jmp 0x000000000000002C")));
}

TEST(GateCodeTest, StackIsReadThroughRspOnlyOnceThatHasBeenCompared) {
  constexpr uint64_t kStack = 0x7ffc00001000;
  const GateCondition slot{{GateOperand::Kind::kMemory, kStack + 8}, ConstantOf(1)};
  const GateVerdict verdict{ConstantOf(kTestToken),
                            {slot, {RegisterOf(ZYDIS_REGISTER_RSP), ConstantOf(kStack)}, slot}};
  std::vector<std::string> lines = Disassemble(StubVerdict(verdict, 200), 200);
  std::erase_if(lines, [](const std::string& line) { return line.find("xor") == line.npos; });
  using testing::EndsWith;
  EXPECT_THAT(lines, testing::ElementsAre(EndsWith("xor rcx, [r11]"), EndsWith("xor rcx, rsp"),
                                          EndsWith("xor rcx, [rsp+0x08]")));
}

TEST(GateCodeTest, TheStacksOfThreadsGetDifferentChains) {
  constexpr uint64_t kThreadSpacing = (8 << 20) + kPageSize;
  std::set<uint64_t> chains;
  for (uint64_t thread = 0; thread < 8; ++thread)
    chains.insert(ChainOf(0x7f0000000f08 + (thread * kThreadSpacing)));
  EXPECT_EQ(chains.size(), 8);
  EXPECT_LT(*chains.rbegin(), kStubChains);
}

TEST(GateCodeTest, OpeningALinkChangesOnlyItsFirstByte) {
  for (const uint64_t offset : {kStubFirstLink, uint64_t{150}, uint64_t{500000}}) {
    GateBytes open = LinkSwitch(offset, true);
    const GateBytes closed = LinkSwitch(offset, false);
    ASSERT_EQ(open.size(), sizeof(uint64_t));
    EXPECT_NE(open, closed);
    open[0] = closed[0];
    EXPECT_EQ(open, closed);
  }
}

TEST(GateCodeTest, JumpsHaveFixedSizesAndRefuseTargetsOutOfReach) {
  const ProcessAddress from(0x7f0000001000);
  EXPECT_EQ(JumpBetween(from, from + 8), (GateBytes{0xe9, 3, 0, 0, 0}));
  EXPECT_EQ(ShortJumpBetween(from, from - 126), (GateBytes{0xeb, 0x80}));
  EXPECT_THROW(JumpBetween(from, from + (uint64_t{1} << 32)), Failure);
  EXPECT_THROW(ShortJumpBetween(from, from + 130), Failure);
}

// Memory with a stub, and a wrapper of mmap that is diverted to it. The call always fails: with
// EINVAL if the token is its sixth argument, the file offset, and otherwise with EBADF.
class RunningGateTest : public testing::Test {
 protected:
  static constexpr uint64_t kSize = 2 * kPageSize;
  static constexpr uint64_t kWrapper = kSize - 16;
  static constexpr uint64_t kEntry = kWrapper - 3;
  static constexpr uint64_t kCallersR9 = 0x5000;

  void SetUp() override {
    page_ = static_cast<uint8_t*>(mmap(nullptr, kSize, PROT_READ | PROT_WRITE | PROT_EXEC,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_NE(page_, MAP_FAILED);
    const ProcessAddress stub(reinterpret_cast<uint64_t>(page_));
    Write(0, StubHead(stub, stub + kWrapper + kJumpSize, kLoadMmapNumber,
                      ProcessAddress(reinterpret_cast<uint64_t>(&counter_))));
    for (uint64_t chain = 0; chain < kStubChains; ++chain)
      last_links_.push_back(kStubHeads + (chain * kLinkSize));
    Write(kEntry, {0x49, 0x89, 0xca});  // mov %rcx, %r10
    Write(kWrapper, JumpBetween(stub + kWrapper, stub + kStubEntry - kLoadMmapNumber.size()));
    Write(kWrapper + kJumpSize,
          {0x0f, 0x05, 0x4c, 0x89, 0xca, 0xc3});  // syscall; mov %r9, %rdx; ret
  }
  void TearDown() override { munmap(page_, kSize); }

  void Write(uint64_t offset, const GateBytes& code) { std::ranges::copy(code, page_ + offset); }

  void AddVerdict(const std::vector<GateCondition>& conditions) {
    const GateBytes code = StubVerdict({ConstantOf(kTestToken), conditions}, end_);
    Write(end_, code);
    for (const uint64_t link : last_links_) {
      Write(link + sizeof(uint64_t), LinkTarget(link, end_));
      Write(link, LinkSwitch(link, true));
    }
    end_ += code.size();
    last_links_ = {end_ - kLinkSize};
  }

  // Whether a call with these values in rdi and r8 reaches the kernel with the token.
  bool Passes(uint64_t rdi, uint64_t r8 = 0) {
    struct Result {
      int64_t rax;
      uint64_t r9;
    };
    using Wrapper = Result (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    const uint64_t before = counter_;
    const Result result = reinterpret_cast<Wrapper>(page_ + kEntry)(
        rdi, kPageSize, PROT_NONE, MAP_PRIVATE, r8 | kNoDescriptor, kCallersR9);
    const bool passed = result.rax == -EINVAL;
    EXPECT_EQ(result.rax, passed ? -EINVAL : -EBADF);
    EXPECT_EQ(result.r9, kCallersR9);
    EXPECT_EQ(counter_ - before, passed ? 1 : 0);
    return passed;
  }

  static constexpr uint64_t kNoDescriptor = 0xffffff00;

 private:
  uint8_t* page_ = nullptr;
  uint64_t end_ = kStubHeadSize;
  std::vector<uint64_t> last_links_;  // All chains lead to the same verdicts.
  uint64_t counter_ = 0;
};

TEST_F(RunningGateTest, CallPassesOnlyWhileTheFirstLinkIsOpen) {
  EXPECT_FALSE(Passes(0));
  AddVerdict({});
  EXPECT_TRUE(Passes(0));
  Write(kStubFirstLink, LinkSwitch(kStubFirstLink, false));
  EXPECT_FALSE(Passes(0));
}

TEST_F(RunningGateTest, ComparesAllBitsOfAWideConstant) {
  // Zydis encodes these in different ways.
  for (const uint64_t value : {0UL, 0x7fffffffUL, 0x80000000UL, 0xffffffffUL, 0x7f0012345678UL,
                               0xffffffff80000000UL, UINT64_MAX}) {
    EXPECT_FALSE(Passes(value)) << value;
    AddVerdict({{RegisterOf(ZYDIS_REGISTER_RDI), ConstantOf(value)}});
    EXPECT_TRUE(Passes(value)) << value;
    EXPECT_FALSE(Passes(value ^ (1UL << 40))) << value;
  }
}

TEST_F(RunningGateTest, NarrowComparisonIgnoresTheUpperHalf) {
  uint64_t word = 0xaaaa00000007;
  AddVerdict(
      {{RegisterOf(ZYDIS_REGISTER_R8), ConstantOf(0xbbbb00000001 | kNoDescriptor), UINT32_MAX},
       {WordOf(word), ConstantOf(7), UINT32_MAX}});
  EXPECT_TRUE(Passes(0, 0xcccc00000001));
  EXPECT_FALSE(Passes(0, 0xcccc00000002));
  ++word;
  EXPECT_FALSE(Passes(0, 0xcccc00000001));
}

TEST_F(RunningGateTest, ReadsMemoryAtEachCall) {
  uint64_t shadow = 5;
  uint64_t copy = 5;
  AddVerdict({{RegisterOf(ZYDIS_REGISTER_RDI), WordOf(shadow)}, {WordOf(copy), WordOf(shadow)}});
  EXPECT_TRUE(Passes(5));
  shadow = 5 + (1UL << 40);
  EXPECT_FALSE(Passes(5));
  EXPECT_FALSE(Passes(shadow));
  copy = shadow;
  EXPECT_TRUE(Passes(copy));
}

TEST_F(RunningGateTest, AllConditionsOfOneVerdictMustHold) {
  for (const uint64_t value : {1, 2}) {
    AddVerdict({{RegisterOf(ZYDIS_REGISTER_RDI), ConstantOf(value)},
                {RegisterOf(ZYDIS_REGISTER_R8), ConstantOf(value | kNoDescriptor)}});
  }
  EXPECT_TRUE(Passes(1, 1));
  EXPECT_TRUE(Passes(2, 2));
  EXPECT_FALSE(Passes(1, 2));
  EXPECT_FALSE(Passes(2, 1));
}

TEST_F(RunningGateTest, FindsTheEntriesOfWhateverAnArgumentPointsTo) {
  constexpr uint32_t kDirectory = SHADOW_FIRST_FREE_UNIT;
  constexpr uint32_t kLeaf = kDirectory + SHADOW_DIRECTORY_UNITS;
  std::vector<uint8_t> table(shadow_unit_offset(kLeaf + SHADOW_LEAF_UNITS) - SHADOW_ENTRIES_ROOT);
  uint8_t* base = table.data() - SHADOW_ENTRIES_ROOT;
  const auto put = [&](int64_t offset, auto value) {
    std::memcpy(base + offset, &value, sizeof value);
  };
  constexpr uint64_t kAddress = 0x7f1234567890;
  put(shadow_root_entry(SHADOW_ENTRIES_ROOT, kAddress), kDirectory);
  put(shadow_directory_entry(kDirectory, kAddress), uint64_t{kLeaf} | UINT64_MAX << 32);
  put(shadow_value_offset(kLeaf, kAddress) + 8, uint64_t{42});
  const GateOperand entry{GateOperand::Kind::kEntry, 8,
                          static_cast<uint8_t>(RegisterOf(ZYDIS_REGISTER_RDI).value),
                          ProcessAddress(reinterpret_cast<uint64_t>(base))};
  AddVerdict({{entry, ConstantOf(42)}});
  EXPECT_TRUE(Passes(kAddress));
  for (const int bit : {4, 12, 29, 30, 46}) EXPECT_FALSE(Passes(kAddress ^ (1UL << bit))) << bit;
  put(shadow_value_offset(kLeaf, kAddress + 16) + 8, uint64_t{42});
  EXPECT_TRUE(Passes(kAddress + 16));
}

TEST_F(RunningGateTest, ReadsNoMemoryAfterAMismatch) {
  AddVerdict({{RegisterOf(ZYDIS_REGISTER_RDI), ConstantOf(1)},
              {{GateOperand::Kind::kMemory, 8}, ConstantOf(0)}});
  EXPECT_FALSE(Passes(0));
}

}  // namespace
}  // namespace bastion::monitor
