#include "metadata/link/build_policy.h"

#include <optional>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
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
  ElfImage image;
  std::vector<uint8_t> map;  // Compressed. Empty if the policy is to hold none.
};

// These maps only save time at launch, so a library that cannot be read now does not fail the link.
std::vector<LibraryMap> MapLibraries(const Libraries& libraries) {
  std::vector<LibraryMap> maps;
  for (const std::string& path : libraries.paths) {
    try {
      LibraryMap library{ElfImage::Open(path)};
      if (!library.image.build_id().empty() && !Policy::EmbeddedIn(library.image))
        library.map = libraries.cache.MapOf(library.image);
      maps.push_back(std::move(library));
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
  for (const auto& [image, compressed] : parts.libraries) {
    if (compressed.empty()) continue;
    const auto nested = Nest(builder, compressed);
    const auto name = builder.CreateString(image.name());
    const auto build_id = builder.CreateVector(image.build_id().data(), image.build_id().size());
    libraries.push_back(
        format::CreateLibrary(builder, name, build_id, nested, /*is_compressed=*/true));
  }
  const auto derived =
      parts.derivation != nullptr ? format::Derivation::Pack(builder, parts.derivation) : 0;
  const auto reached = parts.reached ? format::Reached::Pack(builder, &*parts.reached) : 0;
  builder.Finish(format::CreatePolicy(builder, map, facts, placements, function_facts,
                                      taken_functions, builder.CreateVector(libraries), derived,
                                      reached));
  return SealPolicy({builder.GetBufferPointer(), builder.GetSize()});
}

// Loads the program as the monitor will. Nothing if that means analysing a library, which no cache
// would keep for the next link.
std::optional<format::ReachedT> FindReached(const ElfImage& image, const PolicyParts& parts) try {
  const ModulePtr program = Module::LoadWithPolicy(ElfImage::FromBytes(image.bytes(), image.name()),
                                                   Mapping::CopyOf(Assemble(parts)));
  std::vector<ModulePtr> libraries;
  for (const auto& [library, map] : parts.libraries) {
    if (map.empty() && !Policy::EmbeddedIn(library)) return std::nullopt;
    libraries.push_back(Module::Load(ElfImage::Open(library.name()), program.get()));
  }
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
