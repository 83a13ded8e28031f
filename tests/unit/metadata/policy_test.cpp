#include <elf.h>

#include <cstring>

#include "metadata/base/text.h"
#include "metadata/link/build_policy.h"
#include "metadata/link/embed_policy.h"
#include "metadata/link/rewrite_elf.h"
#include "metadata/module/libraries.h"
#include "tests/unit/metadata/fixture.h"

namespace bastion::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kPolicySource = "char space[9999]; int main(void) { return space[42]; }";

Error LoadError(Bytes file) {
  return ErrorFrom([&] { Module::LoadProtected(ElfImage::FromBytes(file, "program")); });
}

class Policies : public Workshop {
 protected:
  // Without the maps of its libraries.
  std::vector<uint8_t> SmallProgram() {
    const ModulePtr module = Protected("program.c", kPolicySource, "", {{"main"}});
    const Bytes file = module->image().bytes();
    policy_ = module->image().SectionNamed(link::kPolicySection).contents.data() - file.data();
    policy_size_ = module->policy()->size();
    text_ = module->image().SectionNamed(".text").contents.data() - file.data();
    return {file.begin(), file.end()};
  }

  std::string Embedded(const std::string& flags) const {
    const std::string path = Build("program.c", kPolicySource, flags + kPlaceholderFlags);
    EmbedPolicy(path);
    return path;
  }

  size_t policy_ = 0;
  size_t policy_size_ = 0;
  size_t text_ = 0;
};

TEST_F(Policies, CachedMapsChangeNothing) {
  std::filesystem::rename(Embedded(""), PathOf("uncached"));
  const auto link_with = [&](const link::MapCache& cache) {
    EmbedPolicy(Build("program.c", kPolicySource, kPlaceholderFlags), cache);
    return Read("program");
  };
  const link::MapCache cache{{PathOf("maps")}, {1, 2}};
  EXPECT_EQ(link_with(cache), Read("uncached"));
  const std::vector<std::filesystem::path> files(
      std::filesystem::directory_iterator(PathOf("maps")), {});
  ASSERT_GE(files.size(), 2);  // The C library and the loader.
  const auto made = std::filesystem::last_write_time(files[0]);
  EXPECT_EQ(link_with(cache), Read("uncached"));
  EXPECT_EQ(std::filesystem::last_write_time(files[0]), made);

  // One file now holds another library's map, and the other is cut short.
  std::filesystem::copy(files[0], files[1], std::filesystem::copy_options::overwrite_existing);
  std::filesystem::resize_file(files[0], 100);
  EXPECT_EQ(link_with(cache), Read("uncached"));
  EXPECT_EQ(link_with({{"/dev/null/maps"}, {1, 2}}), Read("uncached"));
}

TEST_F(Policies, AMapFromAnotherBuildOfTheAnalysisIsMadeAgain) {
  const ElfImage library = ElfImage::Open(Embedded(""));
  const std::string name = "maps/" + HexBytes(library.build_id());
  link::MapCache{{PathOf("maps")}, {1}}.MapOf(library);
  EXPECT_EQ(Read(name).front(), 1);
  link::MapCache{{PathOf("maps")}, {2}}.MapOf(library);
  EXPECT_EQ(Read(name).front(), 2);
}

TEST_F(Policies, APlainProgramHasNone) {
  Build("plain.c", kPolicySource, "");
  const Error error = LoadError(Read("plain"));
  EXPECT_EQ(error.kind(), ErrorKind::kNoPolicy);
  EXPECT_THAT(error.what(), HasSubstr("build it with bastion-cc"));
}

TEST_F(Policies, EveryTruncationIsNoticed) {
  const std::vector<uint8_t> file = SmallProgram();
  for (size_t size = SELFMAG; size < policy_ + policy_size_; size += 61) {
    EXPECT_EQ(LoadError(Bytes(file).first(size)).kind(), ErrorKind::kTruncated) << size;
  }
  const Bytes policy = Bytes(file).subspan(policy_, policy_size_ - 1);
  EXPECT_EQ(ErrorFrom([&] { Policy{policy}; }).kind(), ErrorKind::kTruncated);
}

TEST_F(Policies, EveryChangedByteIsNoticed) {
  std::vector<uint8_t> file = SmallProgram();
  for (size_t at = policy_; at < policy_ + policy_size_; ++at) {
    file[at] ^= 0x10;
    const ErrorKind kind = LoadError(file).kind();
    if (at >= policy_ + offsetof(PolicyHeader, checksum))
      EXPECT_EQ(kind, ErrorKind::kDamaged) << at;
    file[at] ^= 0x10;
  }
}

TEST_F(Policies, AnotherVersionIsNamed) {
  std::vector<uint8_t> file = SmallProgram();
  file[policy_ + offsetof(PolicyHeader, version)] = 99;
  EXPECT_EQ(LoadError(file).kind(), ErrorKind::kWrongVersion);
  EXPECT_THAT(LoadError(file).what(), HasSubstr("version 99"));
}

TEST_F(Policies, TheOldestVersionIsStillRead) {
  std::vector<uint8_t> file = SmallProgram();
  file[policy_ + offsetof(PolicyHeader, version)] = kOldestPolicyVersion;
  EXPECT_EQ(Module::LoadProtected(ElfImage::FromBytes(file, "old"))->policy()->version(), 1U);
}

TEST_F(Policies, ChangedCodeDoesNotMatch) {
  std::vector<uint8_t> file = SmallProgram();
  file[text_ + 5] ^= 1;
  EXPECT_EQ(LoadError(file).kind(), ErrorKind::kCodeMismatch);
}

TEST_F(Policies, AnIndexOutOfRangeIsRefusedDespiteItsChecksum) {
  std::vector<uint8_t> file = SmallProgram();
  const Bytes sealed = Bytes(file).subspan(policy_, policy_size_);
  const code::Transfer& call = Policy(sealed).code().calls().front();
  const code::Transfer wild(call.end(), {1000, code::TargetKind::Function});
  std::memcpy(const_cast<code::Transfer*>(&call), &wild, sizeof(wild));
  const std::vector<uint8_t> resealed = SealPolicy(sealed.subspan(sizeof(PolicyHeader)));
  EXPECT_EQ(ErrorFrom([&] { Policy{resealed}; }).kind(), ErrorKind::kDamaged);
}

TEST_F(Policies, ItSurvivesEveryStrip) {
  for (const char* flags : {"-g", "-no-pie", "-Wl,--no-rosegment,--gc-sections,--emit-relocs"}) {
    Embedded(flags);
    for (const std::string command :
         {"cp program copy", "strip program -o copy", "llvm-strip-19 program -o copy",
          "llvm-strip-19 --strip-sections program -o copy", "eu-strip program -f debug -o copy",
          "objcopy --only-keep-debug program debug && objcopy -g program copy"}) {
      Shell("rm -f copy && " + command + " && ./copy");
      EXPECT_NO_THROW(Module::LoadProtected(ElfImage::Open(PathOf("copy")))) << flags << command;
    }
  }
}

TEST_F(Policies, ItSurvivesAnEditOfTheSearchPath) {
  Embedded("-Wl,--no-rosegment,-rpath,/somewhere/long");
  Write("edit.cmake", "file(RPATH_CHANGE FILE program OLD_RPATH /somewhere/long NEW_RPATH /else)");
  Shell("cmake -P edit.cmake >/dev/null && grep -q /else program");
  EXPECT_NO_THROW(Module::LoadProtected(ElfImage::Open(PathOf("program"))));
}

TEST_F(Policies, TheMarksDoNotStayInTheOutput) {
  Write("labels.s", ".section .bastion.marks,\"\",@progbits\n");
  const ElfImage image = ElfImage::Open(Embedded("labels.s -g"));
  EXPECT_EQ(image.SectionNamed(kLabelsSection).name, "");
  Shell("addr2line -f -e program $(nm program | sed -n 's/ T main$//p') | grep -q program.c:1");
}

TEST_F(Policies, AFailureLeavesTheFileAsItWas) {
  const std::string path = Build("plain.c", kPolicySource, "");
  const std::vector<uint8_t> before = Read("plain");
  EXPECT_THAT(ErrorFrom([&] { EmbedPolicy(path); }).what(), HasSubstr("placeholder"));
  EXPECT_EQ(Read("plain"), before);
  Shell("test $(ls | wc -l) = 2");
}

TEST_F(Policies, OnlyALibraryThatChangedIsAnalysedAgain) {
  // The same build-id each time, so that only the digest tells them apart.
  const std::string flags = "-shared -Wl,--build-id=0x0123456789abcdef";
  const std::string library = Build("libone.so.c", "int one(void) { return 1; }", flags);
  const ModulePtr program = Module::LoadProtected(
      ElfImage::Open(Embedded("-L. -Wl,--no-as-needed -lone '-Wl,-rpath,$ORIGIN'")));
  EXPECT_EQ(program->facts(), nullptr);
  for (const ModulePtr& module : LoadStartupLibraries(*program, program->name())) {
    const bool is_vdso = module->kind() == ModuleKind::kVdso;
    EXPECT_EQ(module->map_source(), is_vdso ? MapSource::kAnalysis : MapSource::kProgramPolicy);
  }
  Build("libone.so.c", "int one(void) { return 2; }", flags);
  EXPECT_EQ(Module::Load(ElfImage::Open(library), program.get())->map_source(),
            MapSource::kAnalysis);
}

TEST_F(Policies, SitesAreFoundFromTheirMarks) {
  const ModulePtr module = Protected("program.c", R"(
    #include <string.h>
    #include <unistd.h>
    #define KEEP __attribute__((noinline))
    volatile int sink;
    KEEP void after_a_copy(void (*f)(void), char *a, char *b, int n) { memcpy(a, b, n); f(); sink = 0; }
    KEEP void duplicated(int n) { if (n) { sink = 1; sync(); sink = 2; } else { sink = 3; sync(); } }
    KEEP void renamed(void) { getpid(); sink = 0; }
    KEEP void gone(void) { sink = 0; }
    int main(void) {}
  )",
                                     "",
                                     {{"after_a_copy", {}, 7},
                                      {"duplicated", {}, 0, "sync"},
                                      {"renamed", {}, 0, "alias"},
                                      {"gone", {}, 0, "strlen"}});
  EXPECT_EQ(module->SiteAt(AfterCallIn(*module, "after_a_copy", 0).address), nullptr);
  EXPECT_EQ(module->SiteAt(AfterCallIn(*module, "after_a_copy", 1).address)->type(), 7);
  EXPECT_EQ(module->SiteAt(AfterCallIn(*module, "renamed").address)->callee()->str(), "alias");
  std::vector<uint32_t> sites;
  for (const auto& placement : SpanOf(module->policy()->tables().placements())) {
    sites.push_back(placement.site());
  }
  EXPECT_THAT(sites, testing::ElementsAre(0, 1, 1, 2));
}

}  // namespace
}  // namespace bastion::test
