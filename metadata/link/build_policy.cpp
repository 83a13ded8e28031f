#include "metadata/link/build_policy.h"

#include <optional>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
#include "metadata/format/facts.h"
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

// These maps only save time at launch, so a library that cannot be read now does not fail the link.
std::optional<Offset<format::Library>> AddLibrary(FlatBufferBuilder& builder,
                                                  const std::string& path,
                                                  const MapCache& cache) try {
  const ElfImage image = ElfImage::Open(path);
  const Bytes build_id = image.build_id();
  if (build_id.empty() || Policy::EmbeddedIn(image)) return std::nullopt;
  const auto map = Nest(builder, cache.MapOf(image));
  const auto name = builder.CreateString(path);
  return format::CreateLibrary(builder, name,
                               builder.CreateVector(build_id.data(), build_id.size()), map,
                               /*is_compressed=*/true);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::vector<uint8_t> BuildPolicy(const ElfImage& image, Bytes facts, std::span<const Label> labels,
                                 const Libraries& libraries,
                                 const format::DerivationT* derivation) {
  const std::vector<uint8_t> map = analysis::Analyse(image);
  const CodeMap code(map);
  const std::vector<uint8_t> aligned_facts(facts.begin(), facts.end());
  Placements placed{.function_facts = std::vector<uint32_t>(code.functions().size())};
  if (!facts.empty()) placed = PlaceFacts(image, code, VerifyFacts(aligned_facts), labels);

  FlatBufferBuilder builder;
  const auto own_map = Nest(builder, map);
  const auto own_facts = facts.empty() ? 0 : Nest(builder, facts);
  const auto placements = builder.CreateVectorOfStructs(placed.placements);
  const auto function_facts = builder.CreateVector(placed.function_facts);
  const auto taken_functions = builder.CreateVector(placed.taken_functions);
  std::vector<Offset<format::Library>> maps;
  for (const std::string& path : libraries.paths) {
    if (const auto library = AddLibrary(builder, path, libraries.cache)) maps.push_back(*library);
  }
  const auto derived = derivation != nullptr ? format::Derivation::Pack(builder, derivation) : 0;
  builder.Finish(format::CreatePolicy(builder, own_map, own_facts, placements, function_facts,
                                      taken_functions, builder.CreateVector(maps), derived));
  return SealPolicy({builder.GetBufferPointer(), builder.GetSize()});
}

}  // namespace bastion::link
