#include "metadata/link/map_cache.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "metadata/analysis/analyse.h"
#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "metadata/base/whole_file.h"
#include "metadata/format/compression.h"
#include "metadata/format/policy.h"

namespace bastion::link {
namespace {

// A file holds its maker, and then the compressed map.
std::optional<std::vector<uint8_t>> ReadMap(const std::string& path, Bytes maker,
                                            const ElfImage& library) try {
  const std::string contents = ReadWhole(path, kMaxPolicySize);
  ByteReader reader(BytesOfText(contents), "cached map");
  if (!std::ranges::equal(reader.Take(maker.size()), maker)) return std::nullopt;
  const Bytes map = reader.Take(reader.remaining());
  if (!CodeMap(Decompress(map, kMaxPolicySize).bytes()).Describes(library)) return std::nullopt;
  return std::vector(map.begin(), map.end());
} catch (const Error&) {
  return std::nullopt;
}

void WriteMap(const std::filesystem::path& path, std::vector<uint8_t> contents, Bytes map) try {
  contents.insert(contents.end(), map.begin(), map.end());
  std::filesystem::create_directories(path.parent_path());
  ReplaceFile(path, contents);
} catch (const std::runtime_error&) {
  return;
}

}  // namespace

std::vector<uint8_t> MapCache::MapOf(const ElfImage& library) const {
  const std::string name = "/" + HexBytes(library.build_id());
  for (const std::string& folder : folders) {
    if (auto map = ReadMap(folder + name, maker, library)) return std::move(*map);
  }
  std::vector<uint8_t> map = Compress(analysis::Analyse(library));
  if (!folders.empty()) WriteMap(folders.back() + name, maker, map);
  return map;
}

}  // namespace bastion::link
