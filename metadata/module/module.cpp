#include "metadata/module/module.h"

#include <xxh_x86dispatch.h>

#include <algorithm>
#include <utility>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "metadata/base/text.h"
#include "metadata/format/facts.h"
#include "metadata/module/late_facts.h"

namespace bastion {
namespace {

// Of a function's aliases, the one that a programmer would have written.
bool IsPlainer(std::string_view name, std::string_view other) {
  const auto rank = [](std::string_view text) {
    return std::tuple(text.empty(), text.find_first_not_of('_'), text.size(), text);
  };
  return rank(name) < rank(other);
}

}  // namespace

ModulePtr Module::LoadProtected(ElfImage image) {
  const auto policy = Policy::EmbeddedIn(image);
  if (!policy) {
    throw Error(ErrorKind::kNoPolicy,
                image.name() +
                    ": it has no policy; build it with bastion-cc or bastion-c++, or "
                    "give --policy one made by bastion-policy derive");
  }
  return ModulePtr(new Module(std::move(image), *policy, {}, MapSource::kOwnPolicy));
}

ModulePtr Module::LoadWithPolicy(ElfImage image, Mapping policy) {
  const Policy view(policy.bytes());
  const bool is_derived = view.derivation() != nullptr;
  if (is_derived ? !view.WasDerivedFrom(image) : !view.code().Describes(image)) {
    throw Error(ErrorKind::kCodeMismatch,
                image.name() + ": the policy was derived from another program, or another version");
  }
  return ModulePtr(new Module(std::move(image), view, std::move(policy),
                              is_derived ? MapSource::kDerivedPolicy : MapSource::kOwnPolicy));
}

ModulePtr Module::Load(ElfImage image, const Module* program, const FindMap& find_prepared) {
  if (const auto policy = Policy::EmbeddedIn(image)) {
    return ModulePtr(new Module(std::move(image), *policy, {}, MapSource::kOwnPolicy));
  }
  const Policy* host = program != nullptr ? program->policy() : nullptr;
  if (auto map = host != nullptr ? host->FindLibraryMap(image.build_id()) : std::nullopt) {
    if (const CodeMap code(map->bytes()); code.Describes(image)) {
      return ModulePtr(
          new Module(std::move(image), code, std::move(*map), MapSource::kProgramPolicy));
    }
  }
  std::optional<Mapping> map = find_prepared ? find_prepared(image) : std::nullopt;
  const MapSource source = map ? MapSource::kPrepared : MapSource::kAnalysis;
  if (!map) map = Mapping::CopyOf(analysis::Analyse(image));
  const CodeMap code(map->bytes());
  return ModulePtr(new Module(std::move(image), code, std::move(*map), source));
}

Module::Module(ElfImage image, const Policy& policy, Mapping map, MapSource source)
    : Module(std::move(image), policy.code(), std::move(map), source) {
  policy_ = policy;
}

Module::Module(ElfImage image, CodeMap code, Mapping map, MapSource source)
    : image_(std::move(image)),
      map_(std::move(map)),
      code_(code),
      map_source_(source),
      kind_(KindOf(image_)),
      late_(std::make_unique<LateFacts>(*this)) {
  for (const Wrapper& wrapper : Wrappers()) {
    for (const code::Export& symbol : code_.ExportsHashed(HashName(wrapper.name))) {
      if (code_.Text(symbol.name()) != wrapper.name) continue;
      const Wrapper*& known = wrappers_[symbol.target().index()];
      if (known == nullptr || IsPlainer(wrapper.name, known->name)) known = &wrapper;
    }
  }
}

Module::~Module() = default;

uint64_t Module::Fingerprint() const {
  return policy_ ? policy_->checksum() : XXH3_64bits(map_.bytes().data(), map_.bytes().size());
}

const facts::Site* Module::SiteAt(LinkAddress end) const {
  if (!policy_) return nullptr;
  const auto placements = policy_->PlacementsAt(end);
  return placements.empty() ? nullptr : &policy_->SiteOf(placements.front());
}

const facts::Function* Module::FactsOf(FunctionIndex function) const {
  return policy_ ? policy_->FactsOf(function) : nullptr;
}

const Wrapper* Module::WrapperAt(FunctionIndex function) const {
  const auto found = wrappers_.find(function);
  return found == wrappers_.end() ? nullptr : found->second;
}

std::vector<std::string_view> Module::SymbolsUsed() const {
  std::vector<std::string_view> names;
  for (const code::Import& symbol : code_.imports()) names.push_back(code_.Text(symbol.name()));
  // glibc's lookups are only guesses, and it imports whatever it lets a program replace.
  if (IsSystem(kind_)) return names;
  for (const code::Name& name : SpanOf(code_.tables().lookups())) names.push_back(code_.Text(name));
  if (facts() == nullptr) return names;
  for (const auto* name : Items(facts()->lookups())) names.push_back(TextOf(name));
  return names;
}

std::string Module::FunctionName(FunctionIndex function) const {
  return late_->function_name(function);
}

std::vector<LinkAddress> LateFacts::ArrivalsIn(FunctionIndex function, code::ArrivalKind kind) {
  const auto key = [](const code::Arrival& each) {
    return std::pair(each.function(), each.kind());
  };
  const std::pair wanted(function, kind);
  std::vector<LinkAddress> addresses;
  for (const code::Arrival& arrival : Between(arrivals(), wanted, wanted, key))
    addresses.push_back(module_.code().AddressOf(arrival.address()));
  return addresses;
}

const SourceLines& LateFacts::source_lines(const std::set<LinkAddress>& addresses) {
  const auto is_known = [&](LinkAddress address) { return source_lines_.contains(address); };
  if (!std::ranges::all_of(addresses, is_known)) {
    const auto find = [this, addresses] { return FindSourceLines(module_.image(), addresses); };
    const SourceLines& found = Get(pending_lines_[addresses], find, true);
    source_lines_.insert(found.begin(), found.end());
  }
  pending_lines_.erase(addresses);
  return source_lines_;
}

std::string LateFacts::FindName(FunctionIndex function) {
  if (const auto* facts = module_.FactsOf(function)) return Demangle(TextOf(facts->symbol()));
  const CodeMap& map = module_.code();
  std::string_view name;
  const auto consider = [&](std::string_view alias) {
    if (IsPlainer(alias, name)) name = alias;
  };
  for (const code::Export& symbol : map.exports()) {
    if (symbol.target().index() == function) consider(map.Text(symbol.name()));
  }
  if (!name.empty()) return Demangle(name);
  if (!symbols_) symbols_ = module_.image().FunctionSymbols();
  const auto start_of = [](const FunctionSymbol& symbol) { return symbol.range.start; };
  for (const FunctionSymbol& symbol :
       std::ranges::equal_range(*symbols_, map.RangeOf(function).start, {}, start_of)) {
    consider(symbol.name);
  }
  return Demangle(name);
}

}  // namespace bastion
