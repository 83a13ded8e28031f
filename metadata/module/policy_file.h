// A policy in a file of its own: a derived one, a signed one, or both.
//
// A derived policy is stored just as an embedded one is. Signing wraps it:
//   SignedHeader, the program's path, the derived policy if there is one, a Signature of all that.
// The signed digest covers the program's whole file, and so a policy that is embedded in it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metadata/format/signing.h"
#include "metadata/module/module.h"

namespace bastion {

inline constexpr std::array<char, 8> kSignedMagic{'B', 'A', 'S', 'T', 'S', 'I', 'G', '\x1a'};
inline constexpr uint32_t kSignedVersion = 1;
inline constexpr std::string_view kPolicySuffix = ".policy";

struct SignedHeader {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t path_size;
  uint64_t policy_size;
  PublicKey signer;
  FileDigest program;
};
static_assert(sizeof(SignedHeader) == 88);

class PolicyFile {
 public:
  // Keeps a private copy. With a key, the signature is checked before the rest is believed.
  // Throws Error.
  static PolicyFile Read(const std::string& path, const PublicKey* key = nullptr);
  static bool IsOne(const std::string& path);
  // The digest of the program that a file claims to be signed for. The signature is not checked.
  static std::optional<FileDigest> PeekSignedDigest(const std::string& path);

  const std::string& path() const { return path_; }
  const std::string& program() const { return program_; }  // Its path when this was made.
  const Policy* derived() const { return derived_ ? &*derived_ : nullptr; }

  bool IsFor(const ElfImage& image) const;
  // Says why it is not for this image.
  std::string Mismatch(const ElfImage& image) const;
  ModulePtr Load(ElfImage image, Verifying when = Verifying::kAtOnce) const;  // Throws Error.

  // The contents of a signed file. `policy` is a derived one, or empty.
  static std::vector<uint8_t> Sign(const ElfImage& image, Bytes policy, const SecretKey& key);
  Bytes derived_bytes() const { return policy_.bytes(); }

 private:
  PolicyFile() = default;
  Bytes Unwrap(Bytes bytes, const PublicKey* key);

  std::string path_;
  std::string program_;
  std::optional<FileDigest> signed_for_;
  Mapping policy_;
  std::optional<Policy> derived_;
};

}  // namespace bastion
