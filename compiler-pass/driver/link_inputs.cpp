#include "compiler-pass/driver/link_inputs.h"

#include <fnmatch.h>

#include "compiler-pass/driver/files.h"

namespace bastion::driver {
namespace {

// The file that joins the link, searched for as lld does. Empty for a shared library.
std::string Locate(const LinkInput& input, const Arguments& folders) {
  if (!input.word.starts_with("-l")) return input.word;
  const std::string name = input.word.substr(2);
  const bool exact = name.starts_with(':');
  const std::string base = exact ? "/" + name.substr(1) : "/lib" + name;
  for (const std::string& folder : folders) {
    const std::string stem = folder + base;
    if (!exact && !input.only_archives && IsRegularFile(stem + ".so")) return "";
    std::string path = exact ? stem : stem + ".a";
    if (IsRegularFile(path)) return path;
  }
  return "";
}

bool ComesWithTheCompiler(const std::string& path) {
  const auto patterns = {"*/lib*/crt[1in].o", "*/lib*/Scrt1.o", "*/gcc/*/crtbegin*.o",
                         "*/gcc/*/crtend*.o", "*/gcc/*/libgcc*.a"};
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, path.c_str(), 0) == 0; });
}

}  // namespace

Contents ContentsOfInputs(const LinkPlan& plan) {
  Contents all;
  for (const LinkInput& input : plan.inputs) {
    const std::string path = Locate(input, plan.library_folders);
    if (!IsRegularFile(path) || ComesWithTheCompiler(path)) continue;
    const Contents contents = ContentsOf(ReadFile(path));
    all.bitcode |= contents.bitcode;
    all.machine_code |= contents.machine_code;
  }
  return all;
}

}  // namespace bastion::driver
