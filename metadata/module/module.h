// An ELF file together with all that is known about its code. Load addresses are no part of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/elf/elf_image.h"
#include "metadata/elf/module_kind.h"
#include "metadata/format/code_map.h"
#include "metadata/format/policy.h"
#include "metadata/syscalls/wrappers.h"

namespace bastion {

enum class MapSource : uint8_t {
  kOwnPolicy,
  kProgramPolicy,  // The program's policy had a map of this build of the library.
  kAnalysis,       // Its machine code was analysed just now.
  kDerivedPolicy,
  kPrepared,  // `bastion-policy derive` made the map from this library.
};

// When a policy's sites, and its map of a library, are verified. Damage that is found on first use
// makes that use throw Error, so this suits only the program that the operator has started.
enum class Verifying : uint8_t { kAtOnce, kOnFirstUse };

class LateFacts;
class Module;
using ModulePtr = std::shared_ptr<const Module>;

class Module : public std::enable_shared_from_this<Module> {
 public:
  // Throws Error, of kind kNoPolicy if the file was not built with bastion-cc.
  static ModulePtr LoadProtected(ElfImage image, Verifying when = Verifying::kAtOnce);
  // `policy` holds a sealed policy that was made from this image. Throws Error.
  static ModulePtr LoadWithPolicy(ElfImage image, Mapping policy);
  // Takes the map from the image's own policy, else from the program's, else from `find_prepared`,
  // else from analysis. `program` may be null. Throws Error.
  using FindMap = std::function<std::optional<Mapping>(const ElfImage&)>;
  static ModulePtr Load(ElfImage image, const Module* program, const FindMap& find_prepared = {},
                        Verifying when = Verifying::kAtOnce);

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const ElfImage& image() const { return image_; }
  const std::string& name() const { return image_.name(); }
  ModuleKind kind() const { return kind_; }
  MapSource map_source() const { return map_source_; }
  const CodeMap& code() const {
    if (is_compressed_.load(std::memory_order_acquire)) DecompressMap();
    return *code_;
  }
  const Policy* policy() const { return policy_ ? &*policy_ : nullptr; }
  const facts::SourceFacts* facts() const { return policy_ ? policy_->facts() : nullptr; }

  // These four leave the map compressed if they can.
  const format::OutlineT& outline() const { return outline_; }
  size_t function_count() const { return outline_.function_count; }
  std::span<const code::Export> ExportsHashed(uint32_t hash) const;
  std::optional<FunctionIndex> FindExport(std::string_view name) const;

  LateFacts& late() const { return *late_; }

  // The source-level site of the call that ends at an address; null if it has none.
  const facts::Site* SiteAt(LinkAddress end) const;
  const facts::Function* FactsOf(FunctionIndex function) const;

  // The wrapper that this module exports a function as; null if none. A library that interposes on
  // the C library has wrappers too.
  const Wrapper* WrapperAt(FunctionIndex function) const;

  // The symbols that it imports, or looks up by a constant name.
  std::vector<std::string_view> SymbolsUsed() const;

  // Demangled; empty if the file does not say. Not for the hot path.
  std::string FunctionName(FunctionIndex function) const;

 private:
  Module(ElfImage image, MapSource source);

  static ModulePtr WithPolicy(ElfImage image, const Policy& policy, Mapping bytes, Verifying when);
  static ModulePtr WithMap(ElfImage image, Mapping map, MapSource source);
  static ModulePtr WithCompressedMap(ElfImage image, const format::Library& stored, Verifying when);
  void TakeMap(const CodeMap& code) const;
  void MakeOutline(uint64_t fingerprint);
  void DecompressMap() const;

  ElfImage image_;
  MapSource map_source_;
  ModuleKind kind_;
  std::optional<Policy> policy_;
  format::OutlineT outline_;
  // Holds `code_` or its compressed form, and a derived policy. An embedded one is in the image.
  mutable Mapping map_;
  mutable std::atomic<bool> is_compressed_ = false;
  mutable std::mutex decompressing_;
  mutable std::optional<CodeMap> code_;
  mutable std::map<FunctionIndex, const Wrapper*> wrappers_;
  std::unique_ptr<LateFacts> late_;
};

}  // namespace bastion
