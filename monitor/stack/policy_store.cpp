#include "monitor/stack/policy_store.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "metadata/base/error.h"
#include "metadata/base/file.h"

namespace bastion::monitor {

PolicyStore::PolicyStore(std::vector<std::string> sources, std::vector<PublicKey> keys,
                         bool follows_upgrades)
    : sources_(std::move(sources)), keys_(std::move(keys)), follows_upgrades_(follows_upgrades) {
  for (const std::string& path : Paths()) {
    PolicyFile file = ReadFile(path);
    if (!authenticates()) files_.push_back(std::move(file));
  }
}

// The header only chooses among the keys. Reading the file then verifies it.
PolicyFile PolicyStore::ReadFile(const std::string& path) const {
  if (keys_.size() < 2) return PolicyFile::Read(path, keys_.empty() ? nullptr : keys_.data());
  SignedHeader header{};
  const bool has_header = pread(OpenForReading(path).get(), &header, sizeof header, 0) > 0;
  const auto signer = std::ranges::find(keys_, header.signer);
  return PolicyFile::Read(path, has_header && signer != keys_.end() ? &*signer : keys_.data());
}

std::vector<std::string> PolicyStore::Paths() const {
  std::vector<std::string> paths;
  for (const std::string& source : sources_) {
    // If it cannot be listed, reading it as a file will say why.
    std::error_code problem;
    for (std::filesystem::directory_iterator entry(source, problem), end; !problem && entry != end;
         entry.increment(problem)) {
      if (entry->path().extension() == kPolicySuffix) paths.push_back(entry->path());
    }
    if (problem) paths.push_back(source);
  }
  return paths;
}

PolicyFile PolicyStore::Authenticate(const ElfImage& image) const {
  const std::string program = ResolvedName(image.name());
  const std::string beside = program + std::string(kPolicySuffix);
  std::vector<std::string> paths = Paths();
  std::error_code ignored;
  if (std::filesystem::is_regular_file(beside, ignored)) paths.push_back(beside);

  const FileDigest digest = DigestOfFile(image.bytes());
  std::ranges::partition(
      paths, [&](const std::string& path) { return PolicyFile::PeekSignedDigest(path) == digest; });
  for (const std::string& path : paths) {
    // Only regular files can be read again: a pipe would be empty by now, or would block the
    // monitor.
    if (!std::filesystem::is_regular_file(path, ignored)) {
      throw Error(ErrorKind::kDamaged, path + ": a signed policy must stay a regular file");
    }
    PolicyFile file = ReadFile(path);
    if (file.IsFor(image)) return file;
    if (file.program() == program || path == beside) {
      throw Error(ErrorKind::kCodeMismatch, file.Mismatch(image));
    }
  }
  throw Error(Policy::EmbeddedIn(image) ? ErrorKind::kCodeMismatch : ErrorKind::kNoPolicy,
              image.name() + ": no policy is signed for it" + Hint(image));
}

ModulePtr PolicyStore::Load(ElfImage image, Verifying when) const {
  if (authenticates()) {
    const PolicyFile file = Authenticate(image);
    return file.Load(std::move(image), when);
  }
  for (const PolicyFile& file : files_) {
    if (file.IsFor(image)) return file.Load(std::move(image), when);
  }
  if (files_.empty() || Policy::EmbeddedIn(image))
    return Module::LoadProtected(std::move(image), when);
  const auto outdated = std::ranges::find(files_, ResolvedName(image.name()), &PolicyFile::program);
  if (outdated == files_.end()) {
    throw Error(ErrorKind::kNoPolicy, image.name() + ": it has no policy" + Hint(image));
  }
  // An attacker who could write both files could as well start a program that has no policy.
  std::error_code ignored;
  if (follows_upgrades_ && std::filesystem::is_regular_file(outdated->path(), ignored)) {
    const PolicyFile renewed = ReadFile(outdated->path());
    if (renewed.IsFor(image)) return renewed.Load(std::move(image), when);
  }
  throw Error(ErrorKind::kCodeMismatch, outdated->Mismatch(image));
}

std::optional<Mapping> PolicyStore::FindPreparedMap(const ElfImage& library) const {
  const auto map_in = [&](const PolicyFile& file) -> std::optional<Mapping> {
    if (file.derived() == nullptr || !file.derived()->WasDerivedFrom(library)) return std::nullopt;
    return Mapping::CopyOf(BytesIn(file.derived()->tables().code_map()));
  };
  for (const PolicyFile& file : files_) {
    if (auto map = map_in(file)) return map;
  }
  if (!authenticates() || sources_.empty()) return std::nullopt;
  const FileDigest digest = DigestOfFile(library.bytes());
  for (const std::string& path : Paths()) {
    if (PolicyFile::PeekSignedDigest(path) == digest) return map_in(ReadFile(path));
  }
  return std::nullopt;
}

// Analysing the library is always safe, so a bad map costs only time.
PolicyStore::Library PolicyStore::LoadLibrary(ElfImage image, const Module& program,
                                              Verifying when) const {
  std::string why = authenticates() ? "no map is signed for it" : "no map was prepared for it";
  const auto find = [&](const ElfImage& library) -> std::optional<Mapping> {
    try {
      return FindPreparedMap(library);
    } catch (const Error& error) {
      why = error.what();
      return std::nullopt;
    }
  };
  ModulePtr module = Module::Load(std::move(image), &program, find, when);
  return {std::move(module), std::move(why)};
}

std::string PolicyStore::Hint(const ElfImage& image) const {
  if (files_.size() == 1) return ": " + files_.front().Mismatch(image);
  if (!authenticates()) return ", and no --policy file was derived from it";
  const std::vector<std::string> paths = Paths();
  if (paths.size() != 1) return "; use bastion-policy sign";
  return ": " + ReadFile(paths.front()).Mismatch(image);
}

}  // namespace bastion::monitor
