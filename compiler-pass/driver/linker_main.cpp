// lib/bastion/ld.lld, which clang runs in place of lld. Clang recognises lld by this name.
//
// It links twice. The first link is of the objects' machine code, as without BASTION: it finds the
// same faults, and shows which objects and archive members are needed. The second is of their
// bitcode, with the pass. Then the policy is embedded.

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include "compiler-pass/driver/exported_symbols.h"
#include "compiler-pass/driver/fat_object.h"
#include "compiler-pass/driver/files.h"
#include "compiler-pass/driver/link_inputs.h"
#include "compiler-pass/driver/link_plan.h"
#include "compiler-pass/driver/process.h"
#include "compiler-pass/driver/response_file.h"
#include "metadata/link/embed_policy.h"
#include "metadata/module/libraries.h"

namespace bastion::driver {
namespace {

// lld reads its options before it loads a plugin, so the pass gets its own in the environment.
std::string LoadPass(const char* output_kind) {
  setenv("BASTION_OUTPUT", output_kind, 1);
  setenv("BASTION_RUNTIME", (OwnFolder() + "/runtime.bc").c_str(), 1);
  return "--load-pass-plugin=" + OwnFolder() + "/bastion-link.so";
}

// The whole program is optimised in the link, which spends a seventh of its time in malloc. The
// user's own settings come last, and win.
void TuneAllocator() {
  std::string tunables =
      "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=4096:glibc.malloc.mxfast=0";
  if (const char* own = std::getenv("GLIBC_TUNABLES")) tunables += std::string(":") + own;
  setenv("GLIBC_TUNABLES", tunables.c_str(), 1);
}

// The rule that lld wrote starts with the name under which the output was made.
void RenameTarget(const std::string& dependency_file, const std::string& output) {
  const std::string rule = ReadFile(dependency_file);
  const size_t colon = rule.find(": \\\n");
  if (colon != std::string::npos)
    WriteFile(dependency_file, BytesOfText(output + rule.substr(colon)));
}

// The maps of the C and C++ libraries come with BASTION, since a build may have no home folder.
link::MapCache LibraryMaps() {
  const ElfImage linker = ElfImage::Open("/proc/self/exe");
  link::MapCache maps{{OwnFolder() + "/maps"},
                      {linker.build_id().begin(), linker.build_id().end()}};
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && cache[0] == '/') {
    maps.folders.push_back(std::string(cache) + "/bastion/maps");
  } else {
    maps.folders.push_back(std::string(home != nullptr ? home : "/dev/null") +
                           "/.cache/bastion/maps");
  }
  return maps;
}

class Linker {
 public:
  explicit Linker(LinkPlan plan) : plan_(std::move(plan)), output_(plan_.output) {
    for (const std::string& script : plan_.scripts) {
      if (IsRegularFile(script)) AddScript(script);
    }
  }

  int Link() {
    if (plan_.follows_needed) AddIndirectLibraries();
    if (const int status =
            plan_.kind == OutputKind::kRelocatable ? LinkRelocatable() : LinkProtected()) {
      return status;
    }
    if (IsRegularFile(plan_.dependency_file)) RenameTarget(plan_.dependency_file, plan_.output);
    StopIfInterrupted();
    output_.Publish();
    return 0;
  }

 private:
  // GNU ld's default script, which people copy and edit, has had an expression since binutils 2.42
  // that lld lacks. The next section is aligned without it, so lld gets a copy that asks for
  // nothing.
  void AddScript(const std::string& path) {
    constexpr std::string_view kUnknown = "ALIGNOF(NEXT_SECTION)";
    std::string& text = scripts_.emplace_back(ReadFile(path));
    if (text.find(kUnknown) == std::string::npos) return;
    for (size_t at = 0; (at = text.find(kUnknown, at)) != std::string::npos;)
      text.replace(at, kUnknown.size(), "1");
    const std::string copy = scratch_.PathOf("script-" + std::to_string(scripts_.size()));
    WriteFile(copy, BytesOfText(text));
    for (std::string& word : plan_.linker) {
      if (word == path) word = copy;
      if (IsOneOf(word, {"-T" + path, "-script=" + path, "--script=" + path}))
        word = "--script=" + copy;
    }
  }

  int Run(const Arguments& more, const std::string& printed = {}) const {
    Arguments arguments = {"-o", output_.path()};
    if (const char* level = std::getenv("BASTION_LTO_LEVEL"))
      arguments.push_back(std::string("--lto-O") + level);
    Append(arguments, plan_.linker);
    Append(arguments, more);
    return RunTool(BASTION_LLD, arguments, printed);
  }

  int Trace(Arguments more) const {
    more.emplace_back("--trace");
    for (const std::string& script : plan_.version_scripts)
      more.push_back("--version-script=" + script);
    return Run(more, trace_);
  }

  // lld then stops once it has chosen its inputs.
  static Arguments WithoutLinking() { return {"--no-warnings", "--lto-emit-llvm", "--lto-O0"}; }

  LinkInputs TracedInputs() const {
    return SubstituteBitcode(ReadFile(trace_), scripts_, scratch_);
  }

  bool HasOwnLayout() const {
    return std::ranges::any_of(scripts_, [](const std::string& text) {
      return text.find("SECTIONS") != std::string::npos && text.find("INSERT") == std::string::npos;
    });
  }

  // Lets the program use the symbols of the libraries that its libraries need.
  void AddIndirectLibraries() {
    if (Trace(WithoutLinking()) != 0) return;
    plan_.linker.emplace_back("--as-needed");
    std::istringstream trace(ReadFile(trace_));
    for (std::string path; std::getline(trace, path);) {
      if (path.find(".so") != std::string::npos && IsRegularFile(path))
        Append(plan_.linker, ListLibraries(ElfImage::Open(path), path));
    }
  }

  // The output has the records of its inputs, so the final link still sees the whole program.
  int LinkRelocatable() const {
    if (const int status = Trace({LoadPass("relocatable")})) return status;
    const LinkInputs inputs = TracedInputs();
    const bool keeps_bitcode = !inputs.has_machine_code && !inputs.has_bare_bitcode;
    if (!keeps_bitcode && (inputs.has_bare_bitcode || inputs.has_records)) {
      std::fprintf(stderr,
                   "bastion-cc: warning: -r joins bitcode and machine code in '%s', so all of it "
                   "will be checked as another compiler's code, without types or tracked "
                   "arguments\n",
                   plan_.output.c_str());
    }
    StampObject(output_.path(), keeps_bitcode);
    return 0;
  }

  int LinkProtected() const {
    // With the user's own -flto, clang too would drop dead code before it looks for symbols.
    const Arguments plain = std::getenv("BASTION_USER_LTO") != nullptr
                                ? WithoutLinking()
                                : Arguments{"--no-warnings", "--strip-debug", "--build-id=none"};
    if (const int status = Trace(plain)) return status;
    const LinkInputs inputs = TracedInputs();
    setenv("BASTION_MACHINE_CODE_FILES", inputs.machine_code_files.substr(0, kLongestNote).c_str(),
           1);
    // A symbol that the pass must keep visible is then only exported. With machine code in the
    // link, it might be used by code that the pass cannot see.
    SetSwitch("BASTION_EXPORT_ALL", plan_.kind == OutputKind::kExecutable && plan_.exports_all &&
                                        !inputs.has_machine_code);
    TuneAllocator();
    const std::string folder = OwnFolder();
    Arguments protection = {
        LoadPass(plan_.kind == OutputKind::kShared ? "shared" : "executable"),
        folder + "/empty.bc",
        folder + "/placeholder.o",
        "--script=" + folder +
            (HasOwnLayout() ? "/placeholder_after_script.ld" : "/placeholder.ld"),
        "--eh-frame-hdr",
        "--dependency-file=",
    };
    Append(protection, inputs.substitutions);
    Append(protection, KeepWeakExports(output_.path()));
    Append(protection, VersionOptions(plan_, scratch_));
    // The calls that code generation adds, as of memcpy, come too late for lld to keep a wrapper.
    for (const std::string& symbol : plan_.wrapped)
      protection.push_back("--undefined=__wrap_" + symbol);
    if (plan_.checks_leaks)
      Append(protection, {folder + "/traced_leak_check.o", "--wrap=__lsan_is_turned_off"});
    if (const int status = Run(protection)) return status;
    EmbedPolicy(output_.path(), LibraryMaps());
    return plan_.strip ? RunTool(BASTION_STRIP, {"--strip-all-gnu", output_.path()}) : 0;
  }

  // The kernel takes no longer string into a program's environment.
  static constexpr size_t kLongestNote = 120 << 10;

  LinkPlan plan_;
  Arguments scripts_;  // Their texts.
  PendingOutput output_;
  ScratchFolder scratch_;
  std::string trace_ = scratch_.PathOf("trace");
};

int Link(const Arguments& arguments) {
  LinkPlan plan = PlanLink(ExpandResponseFiles(arguments));
  return plan.only_prints ? RunTool(BASTION_LLD, plan.linker) : Linker(std::move(plan)).Link();
}

}  // namespace
}  // namespace bastion::driver

int main(int argc, char** argv) {
  using bastion::driver::Link;
  return bastion::driver::RunMain("bastion-cc", [&] { return Link({argv + 1, argv + argc}); });
}
