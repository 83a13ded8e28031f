#include "metadata/module/module.h"

#include <xxh_x86dispatch.h>

#include <algorithm>
#include <utility>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "metadata/base/text.h"
#include "metadata/format/compression.h"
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

void VerifySites(const Policy& policy, const ElfImage& image) try {
  if (policy.facts() != nullptr) AllSites(*policy.facts());
} catch (const Error& error) {
  throw error.About(image.name());
}

bool Describes(const format::Outline& outline, const ElfImage& image) {
  return HasCodeDigest(image, outline.base(), SpanOf(outline.code()), BytesIn(outline.digest()));
}

}  // namespace

ModulePtr Module::LoadProtected(ElfImage image, Verifying when) {
  const auto policy = Policy::EmbeddedIn(image);
  if (!policy) {
    throw Error(ErrorKind::kNoPolicy,
                image.name() +
                    ": it has no policy; build it with bastion-cc or bastion-c++, or "
                    "give --policy one made by bastion-policy derive");
  }
  return WithPolicy(std::move(image), *policy, {}, when);
}

ModulePtr Module::LoadWithPolicy(ElfImage image, Mapping policy) {
  const Policy view(policy.bytes());
  if (view.derivation() != nullptr ? !view.WasDerivedFrom(image) : !view.code().Describes(image)) {
    throw Error(ErrorKind::kCodeMismatch,
                image.name() + ": the policy was derived from another program, or another version");
  }
  return WithPolicy(std::move(image), view, std::move(policy), Verifying::kAtOnce);
}

// A stored map is copied, since a library may outlive the program, across an exec.
ModulePtr Module::Load(ElfImage image, const Module* program, const FindMap& find_prepared,
                       Verifying when) {
  if (const auto policy = Policy::EmbeddedIn(image))
    return WithPolicy(std::move(image), *policy, {}, when);
  const Policy* host = program != nullptr ? program->policy() : nullptr;
  const format::Library* stored = host != nullptr ? host->FindLibrary(image.build_id()) : nullptr;
  if (stored != nullptr && stored->outline() != nullptr) {
    if (Describes(*stored->outline(), image))
      return WithCompressedMap(std::move(image), *stored, when);
  } else if (stored != nullptr) {
    const Bytes bytes = BytesIn(stored->code_map());
    Mapping map =
        stored->is_compressed() ? Decompress(bytes, kMaxPolicySize) : Mapping::CopyOf(bytes);
    if (CodeMap(map.bytes()).Describes(image))
      return WithMap(std::move(image), std::move(map), MapSource::kProgramPolicy);
  }
  if (std::optional<Mapping> map = find_prepared ? find_prepared(image) : std::nullopt)
    return WithMap(std::move(image), std::move(*map), MapSource::kPrepared);
  Mapping map = Mapping::CopyOf(analysis::Analyse(image));
  return WithMap(std::move(image), std::move(map), MapSource::kAnalysis);
}

Module::Module(ElfImage image, MapSource source)
    : image_(std::move(image)),
      map_source_(source),
      kind_(KindOf(image_)),
      late_(std::make_unique<LateFacts>(*this)) {}

Module::~Module() = default;

ModulePtr Module::WithPolicy(ElfImage image, const Policy& policy, Mapping bytes, Verifying when) {
  if (when == Verifying::kAtOnce) VerifySites(policy, image);
  const bool is_derived = policy.derivation() != nullptr;
  const std::shared_ptr<Module> module(
      new Module(std::move(image), is_derived ? MapSource::kDerivedPolicy : MapSource::kOwnPolicy));
  module->policy_ = policy;
  module->map_ = std::move(bytes);
  module->TakeMap(policy.code());
  module->MakeOutline(policy.checksum());
  return module;
}

ModulePtr Module::WithMap(ElfImage image, Mapping map, MapSource source) {
  const std::shared_ptr<Module> module(new Module(std::move(image), source));
  module->TakeMap(CodeMap(map.bytes()));
  module->MakeOutline(XXH3_64bits(map.bytes().data(), map.bytes().size()));
  module->map_ = std::move(map);
  return module;
}

ModulePtr Module::WithCompressedMap(ElfImage image, const format::Library& stored, Verifying when) {
  const std::shared_ptr<Module> module(new Module(std::move(image), MapSource::kProgramPolicy));
  stored.outline()->UnPackTo(&module->outline_);
  module->map_ = Mapping::CopyOf(BytesIn(stored.code_map()));
  module->is_compressed_ = true;
  if (when == Verifying::kAtOnce) module->DecompressMap();
  return module;
}

void Module::TakeMap(const CodeMap& code) const {
  code_ = code;
  for (const Wrapper& wrapper : Wrappers()) {
    for (const code::Export& symbol : code.ExportsHashed(HashName(wrapper.name))) {
      if (code.Text(symbol.name()) != wrapper.name) continue;
      const Wrapper*& known = wrappers_[symbol.target().index()];
      if (known == nullptr || IsPlainer(wrapper.name, known->name)) known = &wrapper;
    }
  }
}

void Module::MakeOutline(uint64_t fingerprint) {
  const code::CodeMap& tables = code_->tables();
  outline_.base = tables.base();
  std::ranges::copy(SpanOf(tables.code()), std::back_inserter(outline_.code));
  outline_.digest.assign(tables.digest()->begin(), tables.digest()->end());
  outline_.function_count = code_->functions().size();
  for (const code::Export& symbol : code_->exports())
    outline_.exported.push_back(symbol.name().hash());
  for (const std::string_view name : SymbolsUsed()) outline_.used.push_back(HashName(name));
  SortUnique(outline_.used);
  outline_.fingerprint = fingerprint;
}

void Module::DecompressMap() const try {
  const std::scoped_lock held(decompressing_);
  if (!is_compressed_) return;
  Mapping map = Decompress(map_.bytes(), kMaxPolicySize);
  const CodeMap code(map.bytes());
  if (code.functions().size() != function_count() ||
      !std::ranges::equal(BytesIn(code.tables().digest()), outline_.digest)) {
    throw Error(ErrorKind::kDamaged, "it does not fit its outline");
  }
  TakeMap(code);
  map_ = std::move(map);
  is_compressed_ = false;
} catch (const Error& error) {
  throw error.About("the stored map of " + name());
}

std::span<const code::Export> Module::ExportsHashed(uint32_t hash) const {
  if (is_compressed_ && !std::ranges::binary_search(outline_.exported, hash)) return {};
  return code().ExportsHashed(hash);
}

std::optional<FunctionIndex> Module::FindExport(std::string_view name) const {
  return ExportsHashed(HashName(name)).empty() ? std::nullopt : code().FindExport(name);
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
  if (is_compressed_) DecompressMap();
  const auto found = wrappers_.find(function);
  return found == wrappers_.end() ? nullptr : found->second;
}

std::vector<std::string_view> Module::SymbolsUsed() const {
  const CodeMap& map = code();
  std::vector<std::string_view> names;
  for (const code::Import& symbol : map.imports()) names.push_back(map.Text(symbol.name()));
  // glibc's lookups are only guesses, and it imports whatever it lets a program replace.
  if (IsSystem(kind_)) return names;
  for (const code::Name& name : SpanOf(map.tables().lookups())) names.push_back(map.Text(name));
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

std::span<const uint32_t> LateFacts::compiled_export_hashes() {
  if (compiled_export_hashes_.empty()) {
    for (const auto* name : Items(module_.facts()->exports()))
      compiled_export_hashes_.push_back(HashName(TextOf(name)));
    SortUnique(compiled_export_hashes_);
  }
  return compiled_export_hashes_;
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
