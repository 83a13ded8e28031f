#include "compiler-pass/driver/link_plan.h"

#include <gmock/gmock.h>

#include "compiler-pass/driver/response_file.h"

namespace bastion::driver {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

LinkPlan Plan(const std::string& line) { return PlanLink(SplitWords(line)); }
LinkPlan PlanDynamic(const std::string& line) { return Plan("-dynamic-linker ld.so " + line); }

TEST(LinkPlan, TellsTheKindsOfOutputApart) {
  EXPECT_EQ(PlanDynamic("a.o").kind, OutputKind::kExecutable);
  EXPECT_EQ(Plan("-shared a.o").kind, OutputKind::kShared);
  EXPECT_EQ(PlanDynamic("--shared a.o").kind, OutputKind::kShared);
  EXPECT_EQ(Plan("-r a.o").kind, OutputKind::kRelocatable);
  EXPECT_EQ(PlanDynamic("-soname -r a.o").kind, OutputKind::kExecutable);
}

TEST(LinkPlan, TakesOverTheOutput) {
  const LinkPlan plan = PlanDynamic("-o first a.o --output=second");
  EXPECT_EQ(plan.output, "second");
  EXPECT_THAT(plan.linker, Not(Contains(AnyOf("-o", "first", "--output=second"))));
}

TEST(LinkPlan, PostponesStripping) {
  for (const char* option : {"-s", "--strip-all", "-strip-all"}) {
    EXPECT_TRUE(PlanDynamic(option).strip);
    EXPECT_THAT(PlanDynamic(option).linker, Not(Contains(option)));
  }
  EXPECT_FALSE(PlanDynamic("--strip-debug -o -s").strip);
}

TEST(LinkPlan, CodeFoldingIsOffWhateverTheUserSaid) {
  EXPECT_EQ(PlanDynamic("--icf=all a.o").linker.back(), "--icf=none");
}

TEST(LinkPlan, FindsInputsAndTheDependencyFile) {
  const LinkPlan plan = Plan("-r -L lib -z now a=b.o -lm --dependency-file=deps c.a");
  EXPECT_THAT(plan.inputs, ElementsAre("a=b.o", "-lm", "c.a"));
  EXPECT_EQ(plan.dependency_file, "deps");
}

TEST(LinkPlan, RefusesWhatCannotBeProtected) {
  EXPECT_THAT([] { Plan("-static a.o"); }, ThrowsMessage<Error>(HasSubstr("statically")));
  EXPECT_THAT([] { PlanDynamic("-m elf_i386"); }, ThrowsMessage<Error>(HasSubstr("elf_i386")));
  EXPECT_NO_THROW(PlanDynamic("-static -lz -Bdynamic"));
  EXPECT_TRUE(Plan("-static --version").only_prints);
}

}  // namespace
}  // namespace bastion::driver
