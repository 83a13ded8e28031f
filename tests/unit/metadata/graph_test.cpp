#include <sys/mman.h>
#include <sys/syscall.h>

#include "metadata/module/plugin_writes.h"
#include "tests/unit/metadata/fixture.h"

namespace bastion::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Number = SyscallOrigin::Number;

enum Type : uint32_t { kHandler = 1, kOther, kMapper, kForeign };

constexpr std::string_view kGraphSource = R"(
  #include <signal.h>
  #include <spawn.h>
  #include <stdlib.h>
  #include <sys/mman.h>
  #include <sys/stat.h>
  #include <sys/syscall.h>
  #include <time.h>
  #include <ucontext.h>
  #include <unistd.h>
  #define KEEP __attribute__((noinline))
  volatile long sink;
  void (*volatile pointer)(void);
  KEEP void jumped_to(void) { sink = 1; }
  KEEP void handler(void) { sink = 2; jumped_to(); }
  KEEP void other_type(void) { sink = 3; }
  KEEP void never_taken(void) { sink = 4; }
  KEEP void only_exported(void) { setuid(0); }
  KEEP void typed_site(void) { pointer(); sink = 5; }
  KEEP void mapper_site(void) { pointer(); sink = 6; }
  KEEP void foreign_site(void) { pointer(); sink = 7; }
  KEEP void untyped_site(void) { pointer(); sink = 8; }
  KEEP void typed_jump(void) { pointer(); }
  KEEP void calls_jumper(void) { typed_jump(); sink = 9; }
  KEEP void calls_chmod(void) { sink = chmod("", 0644); }
  KEEP void calls_time(void) { sink = time(0); }
  KEEP void raw(void) { sink = syscall(SYS_mprotect, sink, 4096, PROT_READ); }
  KEEP long raw_jump(void) { return syscall(SYS_getppid); }
  KEEP void calls_raw_jump(void) { sink = raw_jump(); }
  KEEP void raw_computed(void) { sink = syscall(sink); }
  void *volatile taken[] = {handler, other_type, mmap};
  void from_library(void) __attribute__((weak));
  int main(int count, char **words) {
    never_taken(); typed_site(); mapper_site(); foreign_site(); untyped_site(); calls_jumper();
    calls_chmod(); calls_time(); raw(); calls_raw_jump(); raw_computed(); from_library();
    makecontext(taken[0], 0, 0);
    signal(SIGINT, SIG_IGN);
    return posix_spawn(0, *words, 0, 0, words, words);
  }
)";

class Graphs : public Workshop {
 protected:
  void Start(const std::string& flags = "", facts::SourceFactsT facts = {}) {
    auto& mapper = *facts.taken_imports.emplace_back(std::make_unique<facts::TakenImportT>());
    mapper.symbol = "mmap";
    mapper.types = {kMapper};
    facts.exports = {"only_exported"};
    graph_ = GraphOf(Protected("program.c", kGraphSource, "-rdynamic " + flags,
                               {{"handler", {kHandler}},
                                {"other_type", {kOther}},
                                {"never_taken", {kHandler}},
                                {"only_exported", {kHandler}},
                                {"typed_site", {}, kHandler},
                                {"typed_jump", {}, kHandler},
                                {"mapper_site", {}, kMapper},
                                {"foreign_site", {}, kForeign}},
                               std::move(facts)));
  }

  void StartWithLibrary(std::string_view text) {
    Build("libextra.so.c", text, "-shared -fPIC");
    Start("-L. -lextra '-Wl,-rpath,$ORIGIN'");
  }

  const Module& libc() const { return ModuleOf(*graph_, ModuleKind::kCLibrary); }
  const Module& library() const { return ModuleOf(*graph_, ModuleKind::kOrdinary); }
  FunctionRef Own(std::string_view name) const { return FunctionNamed(graph_->program(), name); }
  FunctionRef Libc(std::string_view name) const { return FunctionNamed(libc(), name); }
  CodePoint In(std::string_view caller) const { return AfterCallIn(graph_->program(), caller); }
  Edge From(std::string_view caller, FunctionRef callee) const {
    return graph_->EdgeTo(In(caller), callee);
  }
  bool Allows(int number) const { return graph_->reachable_syscalls()[number]; }

  SyscallOrigin Trace(int number, std::string_view wrapper, std::string_view caller) const {
    return graph_->TraceSyscall(number, std::array{AfterSyscallIn(libc(), wrapper), In(caller)});
  }

  GraphPtr graph_;
};

TEST_F(Graphs, ATypedSiteAdmitsOnlyTakenFunctionsOfItsType) {
  Start();
  EXPECT_EQ(From("typed_site", Own("handler")), Edge::kTyped);
  EXPECT_EQ(From("typed_site", Own("jumped_to")), Edge::kTyped);
  EXPECT_EQ(From("typed_site", Own("other_type")), Edge::kWrongType);
  EXPECT_EQ(From("typed_site", Own("never_taken")), Edge::kNotAddressTaken);
  EXPECT_EQ(From("typed_site", Own("only_exported")), Edge::kNotAddressTaken);
  EXPECT_EQ(From("typed_site", Libc("mmap")), Edge::kWrongType);
  EXPECT_EQ(From("mapper_site", Libc("mmap")), Edge::kTyped);
  EXPECT_EQ(From("untyped_site", Own("other_type")), Edge::kUntyped);
  EXPECT_EQ(From("untyped_site", Own("never_taken")), Edge::kNotAddressTaken);
  for (const char* name : {"system", "execve", "mprotect", "chmod", "syscall"}) {
    EXPECT_EQ(From("typed_site", Libc(name)), Edge::kNotAddressTaken) << name;
    EXPECT_EQ(From("untyped_site", Libc(name)), Edge::kNotAddressTaken) << name;
    EXPECT_FALSE(graph_->MayBeEnteredIndirectly(Libc(name))) << name;
  }
}

TEST_F(Graphs, ADirectCallAdmitsItsCalleeAndWhatThatJumpsTo) {
  Start();
  EXPECT_EQ(From("calls_chmod", Libc("chmod")), Edge::kDirect);
  EXPECT_EQ(From("calls_chmod", Libc("mmap")), Edge::kWrongCallee);
  EXPECT_EQ(From("calls_jumper", Own("handler")), Edge::kTyped);
  EXPECT_EQ(From("calls_jumper", Own("other_type")), Edge::kWrongCallee);
  EXPECT_EQ(From("calls_time", FunctionNamed(ModuleOf(*graph_, ModuleKind::kVdso), "__vdso_time")),
            Edge::kDirect);
  const CodePoint entry{&graph_->program(), SymbolAddress(graph_->program(), "handler")};
  EXPECT_EQ(graph_->EdgeTo(entry, Libc("chmod")), Edge::kNotACall);
}

TEST_F(Graphs, OnlyReachableCodeAddsSystemCalls) {
  Start();
  for (const int number : {SYS_chmod, SYS_getppid, SYS_execve, SYS_rt_sigreturn, SYS_exit_group}) {
    EXPECT_TRUE(Allows(number)) << SyscallName(number);
  }
  for (const int number : {SYS_setuid, SYS_ptrace, SYS_mount, SYS_listen, SYS_mkdir}) {
    EXPECT_FALSE(Allows(number)) << SyscallName(number);
  }
  const CallTypes types = graph_->FindCallTypes();
  EXPECT_TRUE(types.indirect[SYS_mmap]);
  EXPECT_TRUE(types.direct[SYS_chmod]);
  EXPECT_FALSE(types.indirect[SYS_chmod]);
  EXPECT_FALSE(types.indirect[SYS_execve]);
}

TEST_F(Graphs, NumbersAndConstantsAreTracedThroughForwarders) {
  Start();
  const SyscallOrigin raw = Trace(SYS_mprotect, "syscall", "raw");
  EXPECT_EQ(raw.number, Number::kExpected);
  EXPECT_THAT(raw.arguments[0].constants, IsEmpty());
  EXPECT_THAT(raw.arguments[2].constants, ElementsAre(PROT_READ));
  EXPECT_EQ(Trace(SYS_execve, "syscall", "raw").number, Number::kUnexpected);
  EXPECT_EQ(Trace(SYS_getppid, "syscall", "calls_raw_jump").number, Number::kExpected);
  EXPECT_EQ(Trace(SYS_execve, "syscall", "calls_raw_jump").number, Number::kUnexpected);
  EXPECT_EQ(Trace(SYS_execve, "syscall", "raw_computed").number, Number::kOpen);
  EXPECT_THAT(Trace(SYS_chmod, "chmod", "calls_chmod").arguments[1].constants, ElementsAre(0644));
  EXPECT_EQ(Trace(SYS_execve, "chmod", "calls_chmod").number, Number::kUnexpected);
  EXPECT_EQ(graph_->TraceSyscall(SYS_chmod, std::array{In("raw")}).number, Number::kNoInstruction);
}

TEST_F(Graphs, RootsAndTrampolinesAreKnown) {
  Start();
  EXPECT_TRUE(Has(graph_->program(), "_start", code::FunctionFlag::Outermost));
  EXPECT_FALSE(Has(graph_->program(), "main", code::FunctionFlag::Outermost));
  int context_returns = 0;
  for (FunctionIndex index = 0; index < libc().code().functions().size(); ++index) {
    const CodePoint start{&libc(), libc().code().RangeOf(index).start};
    context_returns += graph_->IsContextReturn(start) ? 1 : 0;
  }
  EXPECT_EQ(context_returns, 1);
}

TEST_F(Graphs, TheProgramsLookupsAdmitWhatTheyCanFind) {
  facts::SourceFactsT facts;
  facts.lookups = {"listen"};
  facts.open_lookup_types = {kForeign};
  Start("", std::move(facts));
  EXPECT_EQ(From("typed_site", Libc("listen")), Edge::kUntyped);
  EXPECT_TRUE(Allows(SYS_listen));
  EXPECT_EQ(From("foreign_site", Libc("ptrace")), Edge::kUntyped);
  EXPECT_EQ(From("typed_site", Libc("ptrace")), Edge::kNotAddressTaken);
  EXPECT_EQ(graph_->ReachOf(Libc("ptrace")), Reach::kUnlikely);
  EXPECT_FALSE(Allows(SYS_ptrace));
}

TEST_F(Graphs, ALibraryWithPointersAndLookupsDoesNotOpenUpTypedSites) {
  StartWithLibrary(R"(
    #include <dlfcn.h>
    char *volatile name;
    void (*volatile callback)(void);
    static void forwards(void) { callback(); }
    void from_library(void) { callback = dlsym(0, name); callback(); callback = forwards; }
  )");
  EXPECT_EQ(From("typed_site", FunctionNamed(library(), "forwards")), Edge::kUntyped);
  EXPECT_EQ(From("typed_site", Own("other_type")), Edge::kWrongType);
  EXPECT_EQ(From("foreign_site", Own("other_type")), Edge::kUntyped);
  EXPECT_EQ(From("typed_site", Libc("system")), Edge::kNotAddressTaken);
  EXPECT_EQ(From("foreign_site", Libc("system")), Edge::kNotAddressTaken);
  EXPECT_EQ(graph_->EdgeTo(AfterCallIn(library(), "from_library", 1), Libc("system")),
            Edge::kUntyped);
  EXPECT_FALSE(Allows(SYS_ptrace));
}

TEST_F(Graphs, ATableThatNoReachableCodeUsesAddsNothingToTheFilter) {
  StartWithLibrary(R"(
    #include <unistd.h>
    static int in_used(void) { return pause() + 1; }
    static int in_unused(void) { return getsid(0) + 1; }
    static int (*volatile used[])(void) = {0, in_used}, (*volatile unused[])(void) = {0, in_unused};
    int from_library(int i) { return used[i](); }
    int never_called(int i) { return unused[i](); }
  )");
  EXPECT_TRUE(Allows(SYS_pause));
  EXPECT_FALSE(Allows(SYS_getsid));
  EXPECT_EQ(graph_->ReachOf(FunctionNamed(library(), "in_unused")), Reach::kUnlikely);
  EXPECT_EQ(From("untyped_site", FunctionNamed(library(), "in_unused")), Edge::kUntyped);
}

TEST_F(Graphs, AnImportMakesAnExportReachable) {
  StartWithLibrary("void only_exported(void); void from_library(void) { only_exported(); }");
  EXPECT_TRUE(Allows(SYS_setuid));
  EXPECT_TRUE(UsesExportsOf(graph_->program(), library()));
  EXPECT_EQ(From("typed_site", Own("only_exported")), Edge::kNotAddressTaken);
}

TEST_F(Graphs, APluginMayJumpBackIntoTheProgramButANameServiceMayNot) {
  Start();
  const GraphPtr before = graph_;
  const char* const text = "void run(void (*callback)(void)) { callback(); }";
  graph_ = before->With(Analysed("plugin.c", text, "-shared -fPIC"));
  EXPECT_EQ(From("typed_site", Own("other_type")), Edge::kUntyped);
  graph_ = before->With(Analysed("service.c", text, "-shared -fPIC -Wl,-soname,libnss_x.so.2"));
  EXPECT_EQ(From("typed_site", Own("other_type")), Edge::kWrongType);
}

TEST_F(Graphs, APointerOutlivesTheLibraryThatTookIt) {
  Start();
  const GraphPtr without = graph_;
  const char* const text = "int listen(int, int); void *entry(void) { return listen; }";
  const GraphPtr with = without->With(Analysed("plugin.c", text, "-shared -fPIC"));
  EXPECT_EQ(From("typed_site", Libc("listen")), Edge::kNotAddressTaken);
  graph_ = without->WithPointersOf(*with);
  ASSERT_NE(graph_, nullptr);
  EXPECT_EQ(From("typed_site", Libc("listen")), Edge::kUntyped);
  EXPECT_EQ(From("typed_site", Libc("system")), Edge::kNotAddressTaken);
  EXPECT_EQ(with->WithPointersOf(*without), nullptr);
}

TEST_F(Graphs, ALoadedLibraryAddsItsCallsAndPointers) {
  Start();
  for (const ModulePtr& each : graph_->modules())
    EXPECT_FALSE(UsesExportsOf(graph_->program(), *each));
  const ModulePtr plugin = Analysed("plugin.c", R"(
    #include <sys/socket.h>
    void *entry(void) { __asm__ volatile("syscall" : : "a"(162) : "rcx", "r11"); return listen; }
  )",
                                    "-shared -fPIC");
  const GraphPtr before = graph_;
  graph_ = before->With(plugin);
  EXPECT_TRUE(graph_->Contains(*plugin));
  EXPECT_EQ(From("typed_site", FunctionNamed(*plugin, "entry")), Edge::kUntyped);
  EXPECT_TRUE(Allows(SYS_sync));
  EXPECT_FALSE(before->reachable_syscalls()[SYS_sync]);

  EXPECT_EQ(From("typed_site", Libc("listen")), Edge::kUntyped);
}

}  // namespace
}  // namespace bastion::test
