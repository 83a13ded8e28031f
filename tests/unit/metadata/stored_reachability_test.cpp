#include <sys/syscall.h>

#include "metadata/graph/reachability.h"
#include "metadata/link/embed_policy.h"
#include "metadata/module/libraries.h"
#include "tests/unit/metadata/fixture.h"

namespace bastion::test {
namespace {

constexpr std::string_view kCallerOfLibrary = R"(
  #include <dlfcn.h>
  #include <time.h>
  void one(void);
  void *volatile taken[] = {one, time};
  int main(int count, char **words) { one(); return time(0) + !dlsym(0, words[1]); }
)";

class StoredReachability : public Workshop {
 protected:
  void BuildLibrary(const std::string& call) const {
    Build("libone.so.c", "#include <unistd.h>\nvoid one(void) { " + call + "; }",
          "-shared -fPIC -Wl,--build-id");
  }

  void SetUp() override {
    BuildLibrary("getppid()");
    const std::string path =
        Build("program.c", kCallerOfLibrary,
              std::string("-L. -lone '-Wl,-rpath,$ORIGIN'") + kPlaceholderFlags);
    EmbedPolicy(path);
    program_ = Module::LoadProtected(ElfImage::Open(path));
  }

  static bool IsRestored(const GraphPtr& graph) {
    return graph->parts().reachability.was_restored();
  }

  ModulePtr program_;
};

TEST_F(StoredReachability, EqualsWhatAWalkFinds) {
  const GraphPtr restored = GraphOf(program_);
  ASSERT_TRUE(IsRestored(restored));
  const graph::Parts parts = restored->parts();
  const std::array<graph::LeftPointer, 1> no_pointer{};
  const graph::Reachability walked(parts.linkage, no_pointer);
  ASSERT_FALSE(walked.was_restored());
  EXPECT_EQ(parts.reachability.syscalls(), walked.syscalls());
  EXPECT_TRUE(walked.has_open_lookup() && parts.reachability.has_open_lookup());
  for (graph::Node node = 0; node < parts.linkage.node_count(); ++node) {
    const graph::Member& member = parts.linkage.MemberOf(node);
    ASSERT_EQ(parts.reachability.ReachOf(node), walked.ReachOf(node)) << member.module->name();
    if (member.is_vdso()) continue;
    ASSERT_EQ(parts.reachability.SourcesOf(node), walked.SourcesOf(node)) << member.module->name();
    ASSERT_EQ(parts.reachability.CallsBackIntoSystem(member), walked.CallsBackIntoSystem(member));
  }
}

TEST_F(StoredReachability, ServesInAnyOrderOfTheLibraries) {
  std::vector<ModulePtr> libraries = LoadStartupLibraries(*program_, program_->name());
  std::ranges::reverse(libraries);
  const GraphPtr graph = ProgramGraph::Create(program_, libraries);
  EXPECT_TRUE(IsRestored(graph));
  EXPECT_EQ(graph->ReachOf(FunctionNamed(ModuleOf(*graph, ModuleKind::kCLibrary), "getppid")),
            Reach::kReachable);
}

TEST_F(StoredReachability, IsNotUsedAfterAnUpgradeOfALibrary) {
  EXPECT_FALSE(GraphOf(program_)->reachable_syscalls()[SYS_chroot]);
  BuildLibrary("chroot(\"/\")");
  const GraphPtr graph = GraphOf(program_);
  EXPECT_FALSE(IsRestored(graph));
  EXPECT_TRUE(graph->reachable_syscalls()[SYS_chroot]);
}

TEST_F(StoredReachability, IsNotUsedWithAFurtherLibrary) {
  const ModulePtr extra = Analysed("libtwo.so.c", "void two(void) {}", "-shared -fPIC");
  EXPECT_FALSE(IsRestored(GraphOf(program_)->With(extra)));
  std::vector<ModulePtr> libraries = LoadStartupLibraries(*program_, program_->name());
  libraries.push_back(extra);
  EXPECT_FALSE(IsRestored(ProgramGraph::Create(program_, libraries)));
}

}  // namespace
}  // namespace bastion::test
