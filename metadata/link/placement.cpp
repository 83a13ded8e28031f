#include "metadata/link/placement.h"

#include <algorithm>
#include <compare>
#include <deque>
#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "metadata/analysis/instruction.h"
#include "metadata/analysis/retpolines.h"
#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "metadata/format/facts.h"

namespace bastion::link {
namespace {

using analysis::Flow;
using code::TargetKind;

// Passing a large structure by value, at -O0, takes many instructions.
constexpr size_t kMaxWalk = 4096;

struct Candidate {
  uint32_t end;
  int labels_passed;
  uint32_t site;

  auto operator<=>(const Candidate&) const = default;
};

class Placer {
 public:
  Placer(const ElfImage& image, const CodeMap& code, const facts::SourceFacts& facts)
      : image_(image), code_(code), facts_(facts) {
    result_.function_facts.resize(code.functions().size());
    for (const FunctionSymbol& symbol : image.FunctionSymbols()) {
      if (const auto function = code.FunctionAt(symbol.range.start)) {
        functions_named_.emplace(symbol.name, *function);
      }
    }
  }

  Placements Place(std::span<const Label> labels) && {
    for (const Label& label : labels) Note(label);
    for (const Label& label : labels) {
      if (label.kind == LabelKind::kSite) Walk(label);
    }
    ChoosePlacements();
    for (const facts::TakenImport* taken : Items(facts_.taken_imports())) {
      const auto found = functions_named_.find(TextOf(taken->symbol()));
      result_.taken_functions.push_back(found == functions_named_.end() ? 0 : found->second + 1);
    }
    return std::move(result_);
  }

 private:
  struct Path {
    LinkAddress address;
    int labels_passed = 0;
    bool passed_call = false;
  };

  void Note(const Label& label) {
    const bool is_site = label.kind == LabelKind::kSite;
    const size_t limit = is_site ? SiteCount(facts_) : Items(facts_.functions()).size();
    if ((!is_site && label.kind != LabelKind::kFunction) || label.index >= limit) {
      throw Error(ErrorKind::kDamaged, "its labels do not fit its facts");
    }
    if (is_site) {
      site_labels_.insert(label.address);
    } else if (const auto function = code_.FunctionAt(LinkAddress(label.address))) {
      result_.function_facts[*function] = label.index + 1;
      functions_named_.emplace(TextOf(facts_.functions()->Get(label.index)->symbol()), *function);
    }
  }

  const code::Transfer* TransferOf(const analysis::Instruction& instruction) const {
    if (instruction.flow == Flow::kCall) return code_.CallEndingAt(instruction.end());
    if (!instruction.is_transfer()) return nullptr;
    const uint32_t end = code_.OffsetOf(instruction.end()).value_or(0);
    for (const code::Transfer& jump : Between(code_.jumps(), end, end, &code::Transfer::end)) {
      // Edges that have no instruction of their own are filed under the end of the function.
      const bool is_local = jump.target().kind() == TargetKind::Function;
      if (!is_local || code_.FunctionAt(instruction.target) == jump.target().index() ||
          instruction.is_computed_jump()) {
        return &jump;
      }
    }
    return nullptr;
  }

  bool Matches(const facts::Site& site, const code::Target& target) const {
    const std::string_view callee = TextOf(site.callee());
    if (target.kind() == TargetKind::Indirect) return callee.empty();
    if (target.kind() == TargetKind::Import) return code_.ImportName(target) == callee;
    const auto [first, last] = functions_named_.equal_range(callee);
    return std::any_of(first, last,
                       [&](const auto& name) { return name.second == target.index(); });
  }

  // Each path from the label ends at its first matching call.
  void Walk(const Label& label) {
    const facts::Site& site = SiteNumbered(facts_, label.index);
    const auto function = code_.FunctionAt(LinkAddress(label.address));
    if (!function) return;
    const size_t matches_before = matches_.size();
    std::vector<Candidate> others;
    std::set<LinkAddress> seen;
    std::deque<Path> paths{{LinkAddress(label.address)}};
    for (; !paths.empty() && seen.size() < kMaxWalk; paths.pop_front()) {
      Path path = paths.front();
      if (!code_.RangeOf(*function).Contains(path.address)) continue;
      if (!seen.insert(path.address).second) continue;
      if (path.address.value() != label.address && site_labels_.contains(path.address.value())) {
        // Paths join at another label only if their calls were merged.
        if (path.passed_call || ++path.labels_passed > 1) continue;
      }
      const auto instruction = analysis::DecodeIn(image_, path.address);
      if (const code::Transfer* transfer = TransferOf(instruction)) {
        const bool matches = Matches(site, transfer->target());
        (matches ? matches_ : others).push_back({transfer->end(), path.labels_passed, label.index});
        if (matches) continue;
        path.passed_call = true;
      } else if (instruction.is_direct()) {
        paths.push_back({instruction.target, path.labels_passed, path.passed_call});
      }
      path.address = instruction.end();
      if (!instruction.ends_run()) paths.push_back(path);
    }
    // The call came out as another kind, or under another name (-fno-plt, --wrap, an alias). Calls
    // that the code generator made up come before it.
    std::erase_if(others, [](const Candidate& other) { return other.labels_passed != 0; });
    if (matches_.size() == matches_before && !others.empty()) guesses_.push_back(Likeliest(others));
  }

  Candidate Likeliest(std::span<const Candidate> candidates) const {
    const auto is_made_up = [&](const Candidate& candidate) {
      const code::Transfer* call = code_.CallEndingAt(code_.AddressOf(candidate.end));
      const std::string_view name = call != nullptr ? code_.ImportName(call->target()) : "";
      return name.starts_with("mem") || name == "__tls_get_addr" || name == "__stack_chk_fail";
    };
    const auto found = std::ranges::find_if_not(candidates, is_made_up);
    return found != candidates.end() ? *found : candidates.front();
  }

  void ChoosePlacements() {
    std::unordered_set<uint32_t> claimed;
    for (const Candidate& match : matches_) claimed.insert(match.end);
    for (const Candidate& guess : guesses_) {
      if (!claimed.contains(guess.end)) matches_.push_back(guess);
    }
    SortUnique(matches_);
    std::set<std::pair<uint32_t, uint32_t>> placed;
    for (const Candidate& match : matches_) {
      if (placed.emplace(match.end, match.site).second) {
        result_.placements.emplace_back(match.end, match.site);
      }
    }
  }

  const ElfImage& image_;
  const CodeMap& code_;
  const facts::SourceFacts& facts_;
  std::unordered_multimap<std::string_view, FunctionIndex> functions_named_;
  std::unordered_set<uint64_t> site_labels_;
  std::vector<Candidate> matches_;
  std::vector<Candidate> guesses_;
  Placements result_;
};

}  // namespace

Placements PlaceFacts(const ElfImage& image, const CodeMap& code, const facts::SourceFacts& facts,
                      std::span<const Label> labels) {
  return Placer(image, code, facts).Place(labels);
}

}  // namespace bastion::link
