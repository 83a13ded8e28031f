// The policy that bastion-cc embeds in what it links, or that `bastion-policy derive` writes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "generated/policy_generated.h"
#include "generated/source_facts_generated.h"
#include "metadata/base/byte_reader.h"
#include "metadata/elf/elf_image.h"
#include "metadata/format/code_map.h"

namespace bastion {

inline constexpr std::array<char, 8> kPolicyMagic{'B', 'A', 'S', 'T', 'I', 'O', 'N', '\x1a'};
// Covers policy.fbs, code_map.fbs and source_facts.fbs, and what the analysis means by them.
inline constexpr uint32_t kPolicyVersion = 3;
inline constexpr uint32_t kOldestPolicyVersion = 1;  // The oldest that is still read.
inline constexpr uint64_t kMaxPolicySize = uint64_t{1} << 30;

// The start of a stored policy. A format::Policy buffer follows it.
struct PolicyHeader {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t reserved;  // 0
  uint64_t size;      // Of the buffer.
  uint64_t checksum;  // XXH3-64 of the buffer.
};
static_assert(sizeof(PolicyHeader) == 32);

// A checked, zero-copy view: every index that it hands out is in range, those in the facts too.
class Policy {
 public:
  // The bytes must be 8-byte aligned and outlive the view. Throws Error.
  explicit Policy(Bytes bytes);

  // Nothing if the image has no policy. Throws Error if it has one that is truncated, damaged, of
  // another version, or made for other code.
  static std::optional<Policy> EmbeddedIn(const ElfImage& image);

  uint32_t version() const { return header_.version; }
  uint64_t size() const { return sizeof header_ + header_.size; }
  uint64_t checksum() const { return header_.checksum; }
  const format::Policy& tables() const { return *tables_; }
  const CodeMap& code() const { return code_; }
  const facts::SourceFacts* facts() const { return facts_; }  // Null if the link had no bitcode.

  // The source-level sites of the call or jump that ends at an address. There is more than one
  // only where the code generator merged calls; the likeliest comes first.
  std::span<const format::Placement> PlacementsAt(LinkAddress end) const;
  const facts::Site& SiteOf(const format::Placement& placement) const;  // Throws Error.
  // Null for a function that bastion-cc did not compile.
  const facts::Function* FactsOf(FunctionIndex function) const;

  // Null unless `bastion-policy derive` made the policy.
  const format::Derivation* derivation() const { return tables_->derivation(); }
  bool WasDerivedFrom(const ElfImage& image) const;
  // The wrapper that a derived policy's call enters, with its fixed arguments; null if none.
  const facts::WrapperUse* DerivedUseAt(LinkAddress end) const;

  // What the link has stored of a library with this build-id; null if nothing.
  const format::Library* FindLibrary(Bytes build_id) const;

 private:
  const format::Policy* tables_;
  CodeMap code_;
  PolicyHeader header_;
  const facts::SourceFacts* facts_;
};

inline bool HoldsPolicy(const Segment& segment) {
  return ReadAt<std::array<char, 8>>(segment.contents, 0) == kPolicyMagic;
}

// A digest of the loadable segments, less the ELF header, which strip rewrites.
std::vector<uint8_t> DigestOfSegments(const ElfImage& image);

// Puts the header in front of a format::Policy buffer.
std::vector<uint8_t> SealPolicy(Bytes buffer);

}  // namespace bastion
