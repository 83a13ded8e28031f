#include "metadata/link/build_policy.h"

#include <optional>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
#include "metadata/format/compression.h"
#include "metadata/format/facts.h"
#include "metadata/graph/reachability.h"
#include "metadata/link/placement.h"

namespace bastion::link {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

Offset<flatbuffers::Vector<uint8_t>> Nest(FlatBufferBuilder& builder, Bytes buffer) {
  if (builder.GetSize() + buffer.size() > kMaxPolicySize) {
    throw Error(ErrorKind::kTooLarge, "its policy would be larger than the limit of 1 GiB");
  }
  builder.ForceVectorAlignment(buffer.size(), 1, alignof(uint64_t));
  return builder.CreateVector(buffer.data(), buffer.size());
}

struct LibraryMap {
  ModulePtr module;          // Null if only analysing it again at each link would give one.
  std::vector<uint8_t> map;  // Compressed. Empty if the policy is to hold none.
};

LibraryMap MapLibrary(ElfImage image, const MapCache& cache) {
  LibraryMap library;
  if (image.build_id().empty() && !Policy::EmbeddedIn(image)) return library;
  library.module = Module::Load(std::move(image), nullptr, [&](const ElfImage& unprotected) {
    library.map = cache.MapOf(unprotected);
    return Decompress(library.map, kMaxPolicySize);
  });
  return library;
}

// These maps only save time at launch, so a library that cannot be read now does not fail the link.
std::vector<LibraryMap> MapLibraries(const Libraries& libraries) {
  std::vector<LibraryMap> maps;
  for (const std::string& path : libraries.paths) {
    try {
      maps.push_back(MapLibrary(ElfImage::Open(path), libraries.cache));
    } catch (const Error&) {
      continue;
    }
  }
  return maps;
}

struct PolicyParts {
  std::vector<uint8_t> map;
  std::vector<uint8_t> facts;
  Placements placed;
  std::vector<LibraryMap> libraries;
  const format::DerivationT* derivation;
  std::optional<format::ReachedT> reached;
};

std::vector<uint8_t> Assemble(const PolicyParts& parts) {
  FlatBufferBuilder builder;
  const auto map = Nest(builder, parts.map);
  const auto facts = parts.facts.empty() ? 0 : Nest(builder, parts.facts);
  const auto placements = builder.CreateVectorOfStructs(parts.placed.placements);
  const auto function_facts = builder.CreateVector(parts.placed.function_facts);
  const auto taken_functions = builder.CreateVector(parts.placed.taken_functions);
  std::vector<Offset<format::Library>> libraries;
  for (const auto& [module, compressed] : parts.libraries) {
    if (compressed.empty()) continue;
    const auto nested = Nest(builder, compressed);
    const auto name = builder.CreateString(module->name());
    const Bytes id = module->image().build_id();
    const auto build_id = builder.CreateVector(id.data(), id.size());
    const auto outline = format::Outline::Pack(builder, &module->outline());
    libraries.push_back(
        format::CreateLibrary(builder, name, build_id, nested, /*is_compressed=*/true, outline));
  }
  const auto derived =
      parts.derivation != nullptr ? format::Derivation::Pack(builder, parts.derivation) : 0;
  const auto reached = parts.reached ? format::Reached::Pack(builder, &*parts.reached) : 0;
  builder.Finish(format::CreatePolicy(builder, map, facts, placements, function_facts,
                                      taken_functions, builder.CreateVector(libraries), derived,
                                      reached));
  return SealPolicy({builder.GetBufferPointer(), builder.GetSize()});
}

// Loads the program as the monitor will.
std::optional<format::ReachedT> FindReached(const ElfImage& image, const PolicyParts& parts) try {
  std::vector<ModulePtr> libraries;
  for (const LibraryMap& library : parts.libraries) {
    if (!library.module) return std::nullopt;
    libraries.push_back(library.module);
  }
  const ModulePtr program = Module::LoadWithPolicy(ElfImage::FromBytes(image.bytes(), image.name()),
                                                   Mapping::CopyOf(Assemble(parts)));
  return ProgramGraph::Create(program, libraries)->parts().reachability.Store();
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::vector<uint8_t> BuildPolicy(const ElfImage& image, Bytes facts, std::span<const Label> labels,
                                 const Libraries& libraries,
                                 const format::DerivationT* derivation) {
  PolicyParts parts{.map = analysis::Analyse(image),
                    .facts = {facts.begin(), facts.end()},
                    .libraries = MapLibraries(libraries),
                    .derivation = derivation};
  const CodeMap code(parts.map);
  parts.placed.function_facts.resize(code.functions().size());
  if (!facts.empty()) parts.placed = PlaceFacts(image, code, VerifyFacts(parts.facts), labels);
  if (!parts.libraries.empty()) parts.reached = FindReached(image, parts);
  return Assemble(parts);
}

}  // namespace bastion::link
