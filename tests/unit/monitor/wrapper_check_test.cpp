#include "monitor/contexts/wrapper_check.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "tests/unit/monitor/fake_process.h"

namespace bastion::monitor {
namespace {

using facts::Grade;

constexpr uint64_t kRecord = 0x7ffd00001000;
constexpr uint64_t kHeap = 0x600000000ff8;  // What starts here crosses a page.
constexpr uint8_t kClass = 7;

class WrapperCheckTest : public testing::Test, public FakeProcess {
 protected:
  static std::unique_ptr<facts::EvidenceT> Graded(Grade grade) {
    auto evidence = std::make_unique<facts::EvidenceT>();
    evidence->grade = grade;
    evidence->shadow_class = kClass;
    return evidence;
  }

  void Call(const char* wrapper, int number) {
    use.wrapper = wrapper;
    use.arguments.clear();
    registers.orig_rax = number;
  }

  // The program passes a value that it has bound, and it reaches the kernel at `position`.
  facts::ArgumentT& Pass(uint8_t parameter, uint64_t value, int position) {
    Bind(parameter, {value, value});
    if (position != kNowhere) registers.*kArgumentRegisters[position] = value;
    facts::ArgumentT& argument = *use.arguments.emplace_back(std::make_unique<facts::ArgumentT>());
    argument.parameter = parameter;
    argument.value = Graded(Grade::Tracked);
    return argument;
  }

  void Bind(uint8_t parameter, shadow_slot slot, uint8_t shadow_class = SHADOW_CLASS_BINDING) {
    PutShadow(kRecord + (parameter * sizeof slot), &slot, sizeof slot, shadow_class);
  }

  void Store(uint64_t address, const void* data, size_t size, uint8_t shadow_class = kClass) {
    source.Put(address, data, size);
    PutShadow(address, data, size, shadow_class,
              logging_module != nullptr ? SHADOW_ENTRIES_ROOT : SHADOW_TOP_OFFSET);
  }
  void StoreText(uint64_t address, const char* text) { Store(address, text, strlen(text) + 1); }
  void Corrupt(uint64_t address, const char* text) { source.Put(address, text, strlen(text) + 1); }

  ArgumentsResult Run() {
    builder_.Clear();
    builder_.Finish(facts::WrapperUse::Pack(builder_, &use));
    const auto& packed = *flatbuffers::GetRoot<facts::WrapperUse>(builder_.GetBufferPointer());
    return CheckWrapperCall(
        Stop(), {*FindWrapper(use.wrapper), packed, ProcessAddress(kRecord), through_c_library,
                 lowered, logging_module, stamp_shows_damage});
  }

  // "ok", or the position, what was expected and what was found.
  std::string Check() {
    const Verdict verdict = Run().faults.worst();
    if (!verdict.argument) return verdict.passed() ? "ok" : verdict.reason;
    return std::to_string(verdict.argument->position) + ": " + verdict.argument->expected + " -> " +
           verdict.argument->actual;
  }

  facts::WrapperUseT use;
  bool through_c_library = true;
  LoweredGrades lowered;
  const Module* logging_module = nullptr;
  bool stamp_shows_damage = false;

 private:
  flatbuffers::FlatBufferBuilder builder_;
};

TEST_F(WrapperCheckTest, ValueMustEqualItsShadowAndItsRegister) {
  Call("seteuid", SYS_setresuid);
  Pass(0, 1000, 1);
  registers.rsi |= 0xdead00000000;
  EXPECT_EQ(Check(), "ok");
  registers.rsi = 0;
  EXPECT_EQ(Check(), "2: 1000 -> 0");
  through_c_library = false;  // An interposer may pass something else on.
  EXPECT_EQ(Check(), "ok");
  Bind(0, {1000, 0});
  EXPECT_EQ(Check(), "1: 1000 -> 0");
}

TEST_F(WrapperCheckTest, RecordMustBeOfTheBindingClass) {
  Call("setuid", SYS_setuid);
  Pass(0, 0, 0);
  Bind(0, {0, 0}, SHADOW_CLASS_ANY);
  EXPECT_EQ(Check(), "the call of setuid did not bind uid");
}

TEST_F(WrapperCheckTest, ConstantMustBeInItsSet) {
  Call("mprotect", SYS_mprotect);
  facts::ArgumentT& prot = Pass(2, 3, 2);
  prot.value->grade = Grade::Constant;
  prot.constants = {1, 3};
  EXPECT_EQ(Check(), "ok");
  registers.rdx = 7;
  EXPECT_EQ(Check(), "3: 1 or 3 -> 7");
}

TEST_F(WrapperCheckTest, ClosedWorldEvidenceLapses) {
  Call("setuid", SYS_setuid);
  Pass(0, 5, 0).value->closed_world = true;
  Bind(0, {6, 5});
  EXPECT_EQ(Check(), "1: 6 -> 5");
  lowered.open_world = true;
  EXPECT_EQ(Check(), "ok");
}

TEST_F(WrapperCheckTest, RawCallIsShiftedByOne) {
  Call("syscall", SYS_mprotect);
  Pass(0, SYS_mprotect, kNowhere);
  Pass(3, 1, 2);
  EXPECT_EQ(Check(), "ok");
  registers.rdx = 7;
  EXPECT_EQ(Check(), "3: 1 -> 7");
  registers.orig_rax = SYS_setuid;
  EXPECT_EQ(Check(), "1: 10 -> 105");
}

TEST_F(WrapperCheckTest, StringMustEqualItsShadowInItsClass) {
  Call("chmod", SYS_chmod);
  Pass(0, kHeap, 0).pointee = Graded(Grade::Tracked);
  StoreText(kHeap, "/srv/index.html");
  EXPECT_EQ(Check(), "ok");
  EXPECT_TRUE(Run().exposed);
  Corrupt(kHeap, "/srv");
  EXPECT_EQ(Check(), "1: /srv/index.html -> /srv");
  Store(kHeap, "/srv", 5, kClass + 1);
  EXPECT_EQ(Check(), "1: (nothing that the program put there) -> /srv");
  Store(kHeap, "/srv", 5, SHADOW_CLASS_ANY);
  EXPECT_EQ(Check(), "ok");
}

TEST_F(WrapperCheckTest, ConstantStringMustBeTheFilesOwn) {
  Call("chmod", SYS_chmod);
  Pass(0, ConstantString(), 0).pointee = Graded(Grade::Constant);
  Corrupt(ConstantString(), "/bin/true");
  EXPECT_EQ(Check(), "ok");
  EXPECT_FALSE(Run().exposed);
  Corrupt(ConstantString(), "/bin/sh");
  EXPECT_EQ(Check(), "1: (a constant of the program) -> /bin/sh");
  use.arguments[0]->strings = {"/a", "/bin/sh"};
  EXPECT_EQ(Check(), "ok");
}

TEST_F(WrapperCheckTest, VectorAndEachOfItsStrings) {
  Call("execve", SYS_execve);
  facts::ArgumentT& argv = Pass(1, kHeap, 1);
  argv.pointee = Graded(Grade::Tracked);
  argv.elements = Graded(Grade::Input);
  const std::array<uint64_t, 3> pointers{0x1000, 0x2000, 0};
  Store(kHeap, pointers.data(), sizeof pointers);
  StoreText(0x1000, "ls");
  StoreText(0x2000, "-l");
  EXPECT_EQ(Check(), "ok");
  Corrupt(0x2000, "-R");
  EXPECT_EQ(Check(), "2: -l -> -R");
  source.PutWords(kHeap + 8, {0});
  EXPECT_EQ(Check(), "2: [1] = 0x2000 -> [1] = 0x0");
}

TEST_F(WrapperCheckTest, SocketAddressAsFarAsTheKernelUsesIt) {
  Call("connect", SYS_connect);
  Pass(1, kHeap, 1).pointee = Graded(Grade::Tracked);
  Pass(2, sizeof(sockaddr_in), 2);
  const sockaddr_in address{AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}};
  Store(kHeap, &address, offsetof(sockaddr_in, sin_zero));
  Corrupt(kHeap + offsetof(sockaddr_in, sin_zero), "garbage");
  EXPECT_EQ(Check(), "ok");
  source.Put(kHeap + 3, "\x16", 1);
  EXPECT_EQ(Check(), "2: 127.0.0.1:80 -> 127.0.0.1:22");

  use.arguments.pop_back();
  Pass(2, sizeof(sockaddr_un), 2);
  const sockaddr_un local{AF_UNIX, "/run/a"};
  Store(kHeap, &local, 9);
  Corrupt(kHeap + 9, "garbage");
  EXPECT_EQ(Check(), "ok");
  Corrupt(kHeap + 2, "/run/b");
  EXPECT_EQ(Check(), "2: unix:/run/a -> unix:/run/b");
}

TEST_F(WrapperCheckTest, SearchMayAddOnlyAFolderOrTheShell) {
  Call("execvp", SYS_execve);
  Pass(0, 0x1000, kNowhere);
  Pass(1, 0x2000, 1);
  Corrupt(0x1000, "tool");
  source.PutWords(0x2000, {0x1000, 0});
  registers.rdi = 0x3000;
  Corrupt(0x3000, "/usr/bin/tool");
  EXPECT_EQ(Check(), "ok");
  Corrupt(0x3000, "/bin/sh");
  EXPECT_EQ(Check(), "1: tool -> /bin/sh");
  Corrupt(0x3100, "/usr/bin/tool");
  source.PutWords(registers.rsi = 0x4000, {0x3000, 0x3100, 0});
  EXPECT_EQ(Check(), "ok");
}

TEST_F(WrapperCheckTest, ShellsChildIsHeldToTheCommand) {
  Call("system", SYS_clone3);
  Pass(0, kHeap, kNowhere).pointee = Graded(Grade::Tracked);
  StoreText(kHeap, "date");
  const ExpectedExec exec = Run().expected_exec.value();
  Corrupt(0x1000, "/bin/sh");
  Corrupt(0x1100, "-c");
  source.PutWords(0x2000, {0x1005, 0x1100, kHeap, 0});
  const Syscall execve{SYS_execve, {0x1000, 0x2000}};
  EXPECT_TRUE(CheckExec(exec, execve, Stop().memory).worst().passed());
  Corrupt(kHeap, "true");
  EXPECT_EQ(CheckExec(exec, execve, Stop().memory).worst().argument.value().actual, "true");
}

TEST_F(WrapperCheckTest, EachChangedPartOfAnExecIsAFault) {
  Corrupt(0x1000, "b");
  source.PutWords(0x2000, {0x1000, 0});
  const Syscall execve{SYS_execve, {0x1000, 0x2000, 0x2000}};
  const auto count = [&](const std::string& text) {
    const ExpectedExec exec{.path = text, .argv = Strings{text}, .envp = Strings{text}};
    return CheckExec(exec, execve, Stop().memory).all().size();
  };
  EXPECT_EQ(count("a"), 3);
  EXPECT_EQ(count("b"), 0);
}

TEST_F(WrapperCheckTest, ModeIsAlsoShownInOctal) {
  Call("chmod", SYS_chmod);
  Pass(1, 0600, 1);
  registers.rsi = 04755;
  EXPECT_EQ(Check(), "2: 384 -> 2541");
  EXPECT_EQ(Run().faults.worst().argument.value().expected_symbolic, "0600");
  EXPECT_EQ(Run().faults.worst().argument.value().actual_symbolic, "04755");
}

// The caller is a module of policy version 2 or later.
class LoggedDamageTest : public WrapperCheckTest {
 protected:
  LoggedDamageTest() { logging_module = &layout.program(); }

  facts::EvidenceT& PassPath() {
    Call("chmod", SYS_chmod);
    facts::ArgumentT& path = Pass(0, kHeap, 0);
    path.value->grade = Grade::Unchecked;
    path.pointee = Graded(Grade::Partial);
    path.pointee->classes = {kClass};
    StoreText(kHeap, "/srv");
    return *path.pointee;
  }

  shadow_damage Damage(uint8_t shadow_class, const void* expected, const void* found,
                       uint8_t size) {
    stamp_shows_damage = true;
    shadow_damage record{.module = AddressOf("main"), .shadow_class = shadow_class, .size = size};
    std::memcpy(record.expected, expected, size);
    std::memcpy(record.found, found, size);
    return record;
  }

  shadow_damage ChangedInt(uint8_t shadow_class, int expected, int found) {
    shadow_damage record = Damage(shadow_class, &expected, &found, sizeof found);
    record.is_value = 1;
    return record;
  }
};

TEST_F(LoggedDamageTest, OnlyTheCallersOwnDamageInAListedClassCounts) {
  Call("setuid", SYS_setuid);
  Pass(0, 0, 0).value->classes = {kClass};
  LogDamage(ChangedInt(kClass + 1, 5, 0));
  shadow_damage of_another_module = ChangedInt(kClass, 6, 0);
  of_another_module.module = kHeap;
  LogDamage(of_another_module);
  EXPECT_EQ(Check(), "ok");
  LogDamage(ChangedInt(kClass, 33, 0));
  EXPECT_EQ(Check(), "1: 33 -> 0");
  lowered.classes.set(kClass);
  EXPECT_EQ(Check(), "ok");
  EXPECT_TRUE(shadow.saw_unwatched());
}

TEST_F(LoggedDamageTest, ArgumentThatHasTheFoundValueIsNamed) {
  Call("setreuid", SYS_setreuid);
  Pass(0, 33, 0).value->classes = {kClass};
  Pass(1, 0, 1).value->classes = {kClass};
  LogDamage(ChangedInt(kClass, 33, 0));
  EXPECT_EQ(Check(), "2: 33 -> 0");
}

TEST_F(LoggedDamageTest, BytesAreShownAsTextOrInHex) {
  PassPath();
  const auto check_with = [&](const shadow_damage& record) {
    SetDamageCount(0);
    LogDamage(record);
    return Check();
  };
  shadow_damage record = Damage(kClass, "/a\0x", "/b\0y", 4);
  EXPECT_EQ(check_with(record), "1: /a -> /b");
  EXPECT_EQ(check_with(Damage(kClass, "a\0x", "a\0y", 3)), "1: 610078 -> 610079");
  record.is_missing = 1;
  record.size = UINT8_MAX;
  EXPECT_EQ(check_with(record), "1: (nothing that the program put there) -> /b");
  Corrupt(kHeap, "/etc");
  EXPECT_EQ(Check(), "1: /srv -> /etc");
}

TEST_F(LoggedDamageTest, LostRecordsFailEveryLevelThatHasClasses) {
  facts::EvidenceT& contents = PassPath();
  for (int i = 0; i < SHADOW_MOST_DAMAGE; ++i) LogDamage(ChangedInt(kClass + 1, 1, 2));
  EXPECT_EQ(Check(), "ok");
  SetDamageCount(UINT64_MAX);
  EXPECT_TRUE(Run().faults.worst().violated());
  contents.classes.clear();
  EXPECT_EQ(Check(), "ok");
}

TEST_F(LoggedDamageTest, BufferClassesAreComparedWhetherListedOrNot) {
  PassPath();
  Store(kHeap, "/srv", 5, SHADOW_FIRST_BLOCK);
  Corrupt(kHeap, "/etc");
  EXPECT_EQ(Check(), "1: /srv -> /etc");
  lowered.classes.set(SHADOW_FIRST_BLOCK);
  EXPECT_EQ(Check(), "ok");
}

TEST_F(LoggedDamageTest, MissingEntryFailsOnlyIfAllOriginsAreKnown) {
  facts::EvidenceT& contents = PassPath();
  Store(kHeap, "/srv", 5, SHADOW_CLASS_NONE);
  EXPECT_EQ(Check(), "ok");
  EXPECT_TRUE(shadow.saw_unwatched());
  contents.needs_entries = true;
  EXPECT_EQ(Check(), "1: (nothing that the program put there) -> /srv");
  Store(kHeap, "/srv", 5, SHADOW_CLASS_FOREIGN);
  EXPECT_EQ(Check(), "ok");
  Store(kHeap, "/srv", 5, kClass + 1);
  EXPECT_TRUE(Run().faults.worst().violated());
  lowered.classes.set(kClass);
  EXPECT_EQ(Check(), "ok");
}

}  // namespace
}  // namespace bastion::monitor
