// The files of --policy, and the authentication of --key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "metadata/module/policy_file.h"

namespace bastion::monitor {

class PolicyStore {
 public:
  PolicyStore() = default;
  // A source is a file, or a folder of files named *.policy. Throws Error if any is bad.
  // With `follows_upgrades`, the unsigned policy of a program that has changed is read again.
  PolicyStore(std::vector<std::string> sources, std::vector<PublicKey> keys, bool follows_upgrades);

  bool authenticates() const { return !keys_.empty(); }

  // The program with its policy. Throws Error, of kind kNoPolicy only if nothing suggests that it
  // should have one.
  ModulePtr Load(ElfImage image, Verifying when = Verifying::kAtOnce) const;
  // The signed policy of exactly these bytes. It reads the files afresh, which is safe because they
  // are signed, and lets an upgraded program start under a running monitor. Throws like Load.
  PolicyFile Authenticate(const ElfImage& image) const;

  struct Library {
    ModulePtr module;
    std::string why_analysed;
  };
  // Like Module::Load, but a map that `bastion-policy derive` has prepared saves the analysis. With
  // a key that map must be signed. Throws Error.
  Library LoadLibrary(ElfImage image, const Module& program,
                      Verifying when = Verifying::kAtOnce) const;

 private:
  // Nothing if no file is for this library. Throws Error if one claims to be, and is bad.
  std::optional<Mapping> FindPreparedMap(const ElfImage& library) const;
  std::vector<std::string> Paths() const;
  PolicyFile ReadFile(const std::string& path) const;
  // What to add to the error of a program that has no policy.
  std::string Hint(const ElfImage& image) const;

  std::vector<std::string> sources_;
  std::vector<PublicKey> keys_;
  bool follows_upgrades_ = false;
  // Without a key they are read at once, before the program can change them.
  std::vector<PolicyFile> files_;
};

}  // namespace bastion::monitor
