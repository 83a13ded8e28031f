// What a launch leaves to its first use: the sites, and the maps of libraries.
#include <sys/syscall.h>

#include "metadata/format/facts.h"
#include "metadata/link/embed_policy.h"
#include "metadata/link/rewrite_elf.h"
#include "metadata/module/libraries.h"
#include "tests/unit/metadata/fixture.h"

namespace bastion::test {
namespace {

using testing::HasSubstr;

// The program with a policy that has been edited in place, and given the right checksum again.
ElfImage WithEditedPolicy(const ElfImage& image, const std::function<void(const Policy&)>& edit) {
  std::vector<uint8_t> file(image.bytes().begin(), image.bytes().end());
  uint8_t* start =
      &file[image.SectionNamed(link::kPolicySection).contents.data() - image.bytes().data()];
  const Policy policy(Bytes(start, file.data() + file.size()));
  edit(policy);
  std::ranges::copy(SealPolicy(Bytes(start, policy.size()).subspan(sizeof(PolicyHeader))), start);
  return ElfImage::FromBytes(file, image.name());
}

flatbuffers::Table& Editable(const void* table) {
  return *static_cast<flatbuffers::Table*>(const_cast<void*>(table));
}

class StoredMaps : public Workshop {
 protected:
  void SetUp() override {
    Build("libone.so.c", "int one(void) { return 1; }", "-shared -Wl,--build-id");
    EmbedPolicy(Build("program.c", "int one(void); int main(void) { return one(); }",
                      std::string("-L. -lone '-Wl,-rpath,$ORIGIN'") + kPlaceholderFlags));
  }

  ModulePtr ProgramWith(const std::function<void(const format::Library&)>& edit) const {
    const ElfImage library = ElfImage::Open(PathOf("libone.so"));
    return Module::LoadProtected(WithEditedPolicy(
        ElfImage::Open(PathOf("program")),
        [&](const Policy& policy) { edit(*policy.FindLibrary(library.build_id())); }));
  }

  ModulePtr Library(const ModulePtr& program, Verifying when) const {
    return Module::Load(ElfImage::Open(PathOf("libone.so")), program.get(), {}, when);
  }

  static void DamageMap(const format::Library& stored) {
    const_cast<uint8_t&>(BytesIn(stored.code_map()).back()) ^= 1;
  }
};

TEST_F(StoredMaps, AMapThatWasLeftCompressedOutlivesItsProgram) {
  const ModulePtr analysed = Library(nullptr, Verifying::kAtOnce);
  const ModulePtr stored = Library(ProgramWith([](const auto&) {}), Verifying::kOnFirstUse);
  EXPECT_EQ(stored->map_source(), MapSource::kProgramPolicy);
  EXPECT_EQ(stored->outline().fingerprint, analysed->outline().fingerprint);
  ASSERT_TRUE(stored->FindExport("one"));
  EXPECT_EQ(stored->FindExport("one"), analysed->FindExport("one"));
  EXPECT_EQ(stored->code().functions().size(), analysed->function_count());
}

// The damage shows that nothing has read the map before the last line.
TEST_F(StoredMaps, AGraphIsMadeWithoutTheMapOfAnUnusedLibrary) {
  const ModulePtr program = ProgramWith(DamageMap);
  std::vector<ModulePtr> libraries;
  for (const std::string& path : ListLibraries(program->image(), PathOf("program")))
    libraries.push_back(
        Module::Load(ElfImage::Open(path), program.get(), {}, Verifying::kOnFirstUse));
  EXPECT_TRUE(ProgramGraph::Create(program, libraries)->reachable_syscalls()[SYS_exit_group]);

  const ModulePtr library = Library(program, Verifying::kOnFirstUse);
  EXPECT_FALSE(library->FindExport("two"));
  EXPECT_THAT(ErrorFrom([&] { library->FindExport("one"); }).what(),
              HasSubstr("the stored map of " + PathOf("libone.so")));
}

TEST_F(StoredMaps, DamageIsFoundAtOnceUnlessAskedOtherwise) {
  EXPECT_EQ(ErrorFrom([&] { Library(ProgramWith(DamageMap), Verifying::kAtOnce); }).kind(),
            ErrorKind::kDamaged);
}

TEST_F(StoredMaps, AMapMustHaveAsManyFunctionsAsItsOutlineSays) {
  const ModulePtr program = ProgramWith([](const format::Library& stored) {
    ASSERT_TRUE(Editable(stored.outline()).SetField(format::Outline::VT_FUNCTION_COUNT, 1U, 0U));
  });
  const ModulePtr library = Library(program, Verifying::kOnFirstUse);
  EXPECT_THAT(ErrorFrom([&] { library->code(); }).what(), HasSubstr("does not fit its outline"));
}

TEST_F(StoredMaps, AMapOfVersion2HasNoOutlineAndIsStillUsed) {
  const ModulePtr program = ProgramWith([](const format::Library& stored) {
    auto* fields = const_cast<uint8_t*>(Editable(&stored).GetVTable());
    flatbuffers::WriteScalar<flatbuffers::voffset_t>(fields + format::Library::VT_OUTLINE, 0);
    ASSERT_EQ(stored.outline(), nullptr);
  });
  const ModulePtr library = Library(program, Verifying::kOnFirstUse);
  EXPECT_EQ(library->map_source(), MapSource::kProgramPolicy);
  EXPECT_TRUE(library->FindExport("one"));
}

class NestedSites : public Workshop {
 protected:
  // The fixture gives the facts one function, to which both sites belong.
  ModulePtr Program() const {
    facts::SourceFactsT only_sites;
    for (const char* callee : {"first", "second"})
      only_sites.sites.emplace_back(std::make_unique<facts::SiteT>())->callee = callee;
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(facts::SourceFacts::Pack(builder, &only_sites));
    facts::SourceFactsT facts;
    facts.nested_sites.assign(builder.GetBufferPointer(),
                              builder.GetBufferPointer() + builder.GetSize());
    return Protected("program.c", "int main(void) {}", "", {{"main"}}, std::move(facts));
  }
};

TEST_F(NestedSites, ADamagedSiteIsRefusedAndTheOthersAreRead) {
  const auto damaged = [program = Program()] {
    return WithEditedPolicy(program->image(), [](const Policy& policy) {
      const flatbuffers::String* name = SiteNumbered(*policy.facts(), 1).callee();
      flatbuffers::WriteScalar<uint32_t>(const_cast<flatbuffers::String*>(name), 1 << 20);
    });
  };
  EXPECT_EQ(ErrorFrom([&] { Module::LoadProtected(damaged()); }).kind(), ErrorKind::kDamaged);

  const ModulePtr program = Module::LoadProtected(damaged(), Verifying::kOnFirstUse);
  EXPECT_EQ(TextOf(SiteNumbered(*program->facts(), 0).callee()), "first");
  EXPECT_EQ(ErrorFrom([&] { SiteNumbered(*program->facts(), 1); }).kind(), ErrorKind::kDamaged);
}

TEST_F(NestedSites, NoChangedByteLeadsOutsideThem) {
  const ModulePtr program = Program();
  size_t refused = 0;
  for (size_t at = 0; at < program->facts()->nested_sites()->size(); ++at) {
    try {
      const ModulePtr changed =
          Module::LoadProtected(WithEditedPolicy(program->image(), [&](const Policy& policy) {
            const_cast<uint8_t&>(policy.facts()->nested_sites()->data()[at]) ^= 0x80;
          }));
      for (const facts::Site* site : AllSites(*changed->facts()))
        EXPECT_LE(TextOf(site->callee()).size(), program->facts()->nested_sites()->size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace bastion::test
