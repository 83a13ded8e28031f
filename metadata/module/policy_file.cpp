#include "metadata/module/policy_file.h"

#include <unistd.h>

#include <filesystem>

#include "metadata/base/error.h"
#include "metadata/base/whole_file.h"

namespace bastion {
namespace {

using Magic = std::array<char, 8>;

constexpr size_t kMaxPolicyFile = kMaxPolicySize + (size_t{1} << 20);

// A file's first bytes, as a header. What a short or unreadable file lacks is zero.
SignedHeader StartOf(const std::string& path) {
  SignedHeader header{};
  try {
    [[maybe_unused]] const ssize_t size =
        pread(OpenForReading(path).get(), &header, sizeof header, 0);
    return header;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

bool PolicyFile::IsOne(const std::string& path) {
  const Magic magic = StartOf(path).magic;
  return magic == kPolicyMagic || magic == kSignedMagic;
}

std::optional<FileDigest> PolicyFile::PeekSignedDigest(const std::string& path) {
  const SignedHeader header = StartOf(path);
  return header.magic == kSignedMagic ? std::optional(header.program) : std::nullopt;
}

Bytes PolicyFile::Unwrap(Bytes bytes, const PublicKey* key) {
  ByteReader reader(bytes, "signed policy");
  const auto header = reader.Read<SignedHeader>();
  if (header.version != kSignedVersion) {
    throw Error(ErrorKind::kWrongVersion,
                "it is signed in format version " + std::to_string(header.version) +
                    ", but this program reads version " + std::to_string(kSignedVersion));
  }
  const Bytes program = reader.Take(header.path_size);
  const Bytes policy = reader.Take(header.policy_size);
  const Bytes message = bytes.first(reader.offset());
  const auto signature = reader.Read<Signature>();
  if (key != nullptr && header.signer != *key) {
    throw Error(ErrorKind::kDamaged, "it was signed with another key");
  }
  if (reader.remaining() != 0 || (key != nullptr && !key->Verifies(message, signature))) {
    throw Error(ErrorKind::kDamaged, "it was changed after it was signed");
  }
  program_.assign(program.begin(), program.end());
  signed_for_ = header.program;
  return policy;
}

PolicyFile PolicyFile::Read(const std::string& path, const PublicKey* key) {
  const std::string contents = ReadWhole(path, kMaxPolicyFile);
  try {
    PolicyFile file;
    file.path_ = path;
    Bytes policy = BytesOfText(contents);
    const auto magic = ReadAt<Magic>(policy, 0);
    if (magic == kSignedMagic) {
      policy = file.Unwrap(policy, key);
      if (policy.empty()) return file;
    } else if (magic != kPolicyMagic) {
      throw Error(ErrorKind::kDamaged,
                  "it is not a policy file; make one with bastion-policy derive or sign");
    } else if (key != nullptr) {
      throw Error(ErrorKind::kDamaged, "it is not signed; use bastion-policy sign");
    }
    file.policy_ = Mapping::CopyOf(policy);
    const format::Derivation* derivation = file.derived_.emplace(file.policy_.bytes()).derivation();
    if (derivation == nullptr) throw Error(ErrorKind::kDamaged, "it is not a derived policy");
    if (!file.signed_for_) file.program_ = derivation->program()->str();
    return file;
  } catch (const Error& error) {
    throw error.About(path);
  }
}

bool PolicyFile::IsFor(const ElfImage& image) const {
  return signed_for_ ? *signed_for_ == DigestOfFile(image.bytes())
                     : derived_->WasDerivedFrom(image);
}

std::string PolicyFile::Mismatch(const ElfImage& image) const {
  if (ResolvedName(image.name()) == program_) {
    return image.name() + " has changed since " + path_ + " was " +
           (signed_for_ ? "signed" : "derived") + "; after an upgrade, make the policy again";
  }
  return path_ + " is the policy of another program, " + program_ + ", and " + image.name() +
         " differs from it";
}

ModulePtr PolicyFile::Load(ElfImage image, Verifying when) const {
  if (!derived_) return Module::LoadProtected(std::move(image), when);
  return Module::LoadWithPolicy(std::move(image), Mapping::CopyOf(policy_.bytes()));
}

std::vector<uint8_t> PolicyFile::Sign(const ElfImage& image, Bytes policy, const SecretKey& key) {
  const std::string program = ResolvedName(image.name());
  const SignedHeader header{kSignedMagic,  kSignedVersion,   static_cast<uint32_t>(program.size()),
                            policy.size(), key.public_key(), DigestOfFile(image.bytes())};
  std::vector<uint8_t> bytes;
  const auto append = [&](Bytes part) { bytes.insert(bytes.end(), part.begin(), part.end()); };
  append(BytesOf(header));
  append(BytesOfText(program));
  append(policy);
  append(BytesOf(key.Sign(bytes)));
  return bytes;
}

}  // namespace bastion
