#include "metadata/format/policy.h"

#include <elf.h>
#include <fmt/core.h>
#include <xxh_x86dispatch.h>

#include <algorithm>
#include <string>

#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "metadata/base/text.h"
#include "metadata/format/facts.h"

namespace bastion {
namespace {

constexpr std::string_view kRebuild = "; build it again with bastion-cc, or derive it again";

Error PolicyError(ErrorKind kind, const std::string& problem) {
  return {kind, "its policy " + problem + std::string(kRebuild)};
}

void RequireInPolicy(bool holds) {
  if (!holds) throw PolicyError(ErrorKind::kDamaged, "is damaged");
}

Error TooLarge() { return {ErrorKind::kTooLarge, "its policy is larger than the limit of 1 GiB"}; }

Bytes Unseal(Bytes bytes) {
  const auto header = ReadAt<PolicyHeader>(bytes, 0);
  if (!header) throw PolicyError(ErrorKind::kTruncated, "is truncated");
  RequireInPolicy(header->magic == kPolicyMagic);
  if (header->version < kOldestPolicyVersion || header->version > kPolicyVersion) {
    throw PolicyError(ErrorKind::kWrongVersion,
                      fmt::format("has format version {}, but this program reads versions {} to {}",
                                  header->version, kOldestPolicyVersion, kPolicyVersion));
  }
  if (header->size > kMaxPolicySize) throw TooLarge();
  const Bytes rest = bytes.subspan(sizeof(PolicyHeader));
  if (header->size > rest.size()) throw PolicyError(ErrorKind::kTruncated, "is truncated");
  RequireInPolicy(header->reserved == 0);
  if (XXH3_64bits(rest.data(), header->size) != header->checksum) {
    throw PolicyError(ErrorKind::kDamaged, "is damaged (the checksum is wrong)");
  }
  return rest.first(header->size);
}

const format::Policy* Verify(Bytes buffer) {
  RequireInPolicy(reinterpret_cast<uintptr_t>(buffer.data()) % alignof(uint64_t) == 0);
  flatbuffers::Verifier verifier(buffer.data(), buffer.size());
  RequireInPolicy(format::VerifyPolicyBuffer(verifier));
  return format::GetPolicy(buffer.data());
}

bool AllAtMost(const flatbuffers::Vector<uint32_t>& numbers, size_t limit) {
  return std::all_of(numbers.begin(), numbers.end(), [&](uint32_t n) { return n <= limit; });
}

void CheckDerivation(const format::Derivation& derivation) {
  RequireInPolicy(std::is_sorted(derivation.sites()->begin(), derivation.sites()->end(),
                                 [](const auto* a, const auto* b) { return a->end() < b->end(); }));
  for (const format::DerivedSite* site : *derivation.sites()) {
    for (const facts::Argument* argument : Items(site->use()->arguments())) {
      for (const auto* level : {argument->value(), argument->pointee(), argument->elements()}) {
        RequireInPolicy(level == nullptr || level->grade() == facts::Grade::Constant ||
                        level->grade() == facts::Grade::Unchecked);
      }
    }
  }
}

}  // namespace

Policy::Policy(Bytes bytes)
    : tables_(Verify(Unseal(bytes))),
      code_(BytesIn(tables_->code_map())),
      header_(*ReadAt<PolicyHeader>(bytes, 0)),
      facts_(tables_->facts() != nullptr ? &VerifyFacts(BytesIn(tables_->facts())) : nullptr) {
  const size_t sites = facts_ != nullptr ? SiteCount(*facts_) : 0;
  const size_t functions = facts_ != nullptr ? Items(facts_->functions()).size() : 0;
  const size_t taken = facts_ != nullptr ? Items(facts_->taken_imports()).size() : 0;
  const auto placements = SpanOf(tables_->placements());
  RequireInPolicy(std::ranges::is_sorted(placements, {}, &format::Placement::end));
  RequireInPolicy(
      std::ranges::all_of(placements, [&](const auto& at) { return at.site() < sites; }));
  RequireInPolicy(tables_->function_facts()->size() == code_.functions().size());
  RequireInPolicy(AllAtMost(*tables_->function_facts(), functions));
  RequireInPolicy(tables_->taken_functions()->size() == taken);
  RequireInPolicy(AllAtMost(*tables_->taken_functions(), code_.functions().size()));
  if (derivation() != nullptr) CheckDerivation(*derivation());
}

std::optional<Policy> Policy::EmbeddedIn(const ElfImage& image) try {
  // It is linked as the last segment, but patchelf may add others behind it.
  for (const Segment& segment : image.segments()) {
    if (segment.type != PT_LOAD || !HoldsPolicy(segment)) continue;
    const Policy policy(segment.contents);
    if (!policy.code().Describes(image)) {
      throw PolicyError(ErrorKind::kCodeMismatch,
                        "does not match its code, which was changed after the link");
    }
    return policy;
  }
  return std::nullopt;
} catch (const Error& error) {
  throw error.About(image.name());
}

std::span<const format::Placement> Policy::PlacementsAt(LinkAddress end) const {
  const auto offset = code_.OffsetOf(end);
  if (!offset) return {};
  return Between(SpanOf(tables_->placements()), *offset, *offset, &format::Placement::end);
}

const facts::Site& Policy::SiteOf(const format::Placement& placement) const {
  return SiteNumbered(*facts_, placement.site());
}

const facts::Function* Policy::FactsOf(FunctionIndex function) const {
  const uint32_t number = tables_->function_facts()->Get(function);
  return number == 0 ? nullptr : facts_->functions()->Get(number - 1);
}

bool Policy::WasDerivedFrom(const ElfImage& image) const {
  return derivation() != nullptr && code_.Describes(image) &&
         std::ranges::equal(BytesIn(derivation()->digest()), DigestOfSegments(image));
}

const facts::WrapperUse* Policy::DerivedUseAt(LinkAddress end) const {
  const auto offset = code_.OffsetOf(end);
  if (derivation() == nullptr || !offset) return nullptr;
  const auto& sites = *derivation()->sites();
  const auto found = std::partition_point(sites.begin(), sites.end(),
                                          [&](const auto* site) { return site->end() < *offset; });
  return found != sites.end() && found->end() == *offset ? found->use() : nullptr;
}

const format::Library* Policy::FindLibrary(Bytes build_id) const {
  for (const format::Library* entry : *tables_->libraries()) {
    if (!build_id.empty() && std::ranges::equal(BytesIn(entry->build_id()), build_id)) return entry;
  }
  return nullptr;
}

std::vector<uint8_t> DigestOfSegments(const ElfImage& image) {
  XXH128_hash_t digest{};
  for (const Segment& segment : image.segments()) {
    if (segment.type != PT_LOAD) continue;
    Bytes bytes = segment.contents;
    if (segment.file.start.value() == 0) {
      bytes = bytes.subspan(std::min(bytes.size(), sizeof(Elf64_Ehdr)));
    }
    digest = XXH3_128bits_withSeed(bytes.data(), bytes.size(), digest.low64 ^ digest.high64);
  }
  return {BytesOf(digest).begin(), BytesOf(digest).end()};
}

std::vector<uint8_t> SealPolicy(Bytes buffer) {
  if (buffer.size() > kMaxPolicySize) throw TooLarge();
  const PolicyHeader header{kPolicyMagic, kPolicyVersion, 0, buffer.size(),
                            XXH3_64bits(buffer.data(), buffer.size())};
  std::vector<uint8_t> sealed(BytesOf(header).begin(), BytesOf(header).end());
  sealed.insert(sealed.end(), buffer.begin(), buffer.end());
  return sealed;
}

}  // namespace bastion
