#include "metadata/tool/derivation.h"

#include <algorithm>

#include "metadata/base/text.h"
#include "metadata/link/build_policy.h"
#include "metadata/module/libraries.h"
#include "metadata/tool/permissions.h"
#include "metadata/tool/statistics.h"

namespace bastion::tool {
namespace {

constexpr size_t kMaxNamed = 6;

constexpr std::string_view kWeaker = R"(
Weaker than a compiled policy:
  - A call through a pointer may reach any function whose address is taken, whatever its type.
  - Only constants and read-only strings are compared. Other arguments, and all that they point
    to, are unchecked; bastion-policy template makes a slot for each.
  - A function that ends in a tail jump leaves no frame to check.
  - Reports have no source lines, and rules can name only functions that have a symbol.
)";

void PrintList(std::string_view title, const std::vector<std::string>& items, std::ostream& out) {
  if (items.empty()) return;
  out << "  - " << title << ':';
  for (size_t i = 0; i < std::min(items.size(), kMaxNamed); ++i) {
    out << (i == 0 ? " " : ", ") << Printable(items[i]);
  }
  if (items.size() > kMaxNamed) out << " and " << items.size() - kMaxNamed << " more";
  out << '\n';
}

std::vector<std::string> ReachableWith(const ProgramGraph& graph, code::FunctionFlag flag) {
  std::vector<std::string> names;
  for (const ModulePtr& module : graph.modules()) {
    for (FunctionIndex index = 0; index < module->code().functions().size(); ++index) {
      if (IsSystem(module->kind()) || !module->code().Has(index, flag) ||
          graph.ReachOf({module.get(), index}) != Reach::kReachable) {
        continue;
      }
      const std::string name = module->FunctionName(index);
      const uint64_t start = module->code().RangeOf(index).start.value();
      names.push_back(!name.empty() ? name : BaseName(module->name()) + "+" + Hex(start));
    }
  }
  return names;
}

}  // namespace

Derivation::Derivation(const std::string& path) {
  ElfImage image = ElfImage::Open(path);
  derived_ = link::Derive(image);
  libraries_ = ListLibraries(image, path);
  const std::vector<uint8_t> policy = link::BuildPolicy(image, {}, {}, {}, &derived_.tables);
  const ModulePtr program = Module::LoadWithPolicy(std::move(image), Mapping::CopyOf(policy));
  graph_ = ProgramGraph::Create(program, LoadStartupLibraries(*program, path));
  StorePermissions(PermissionsOf(*graph_), derived_.tables);
}

std::vector<uint8_t> Derivation::Seal() const {
  return link::BuildPolicy(graph_->program().image(), {}, {}, {libraries_}, &derived_.tables);
}

void Derivation::DescribeGaps(std::ostream& out) const {
  uint64_t bytes = 0;
  std::vector<std::string> ranges;
  for (const LinkRange& range : derived_.undecoded) {
    bytes += range.size;
    ranges.push_back(Hex(range.start.value()) + "-" + Hex(range.end().value()));
  }
  out << "\nCould not decode " << bytes << " of its " << derived_.code_bytes << " bytes of code.\n";
  PrintList("Data, or code that nothing leads to; a sensitive call from there is refused", ranges,
            out);
  PrintList("System call numbers that are computed, and judged by the stack alone",
            ReachableWith(*graph_, code::FunctionFlag::OpenSyscall), out);
  PrintList("Symbols looked up by computed names, so a pointer may lead to any export",
            ReachableWith(*graph_, code::FunctionFlag::OpenLookup), out);
}

void Derivation::Describe(std::ostream& out) const {
  const Statistics statistics = Measure(*graph_, FindSensitiveSites(graph_->program()));
  const GradeCounts& grades = statistics.default_set.overall;
  out << Printable(graph_->program().name()) << ", with " << libraries_.size()
      << " libraries, can reach " << graph_->reachable_syscalls().count() << " system calls.\n"
      << "It has " << statistics.default_set.sites << " sensitive sites of its own; "
      << grades.of(facts::Grade::Constant) << " of their " << grades.total()
      << " arguments are constant.\n"
      << kWeaker;
  DescribeGaps(out);
}

}  // namespace bastion::tool
