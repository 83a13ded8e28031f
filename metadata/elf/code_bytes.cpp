#include "metadata/elf/code_bytes.h"

#include <elf.h>
#include <xxh_x86dispatch.h>

#include <algorithm>
#include <bit>

#include "metadata/base/error.h"

namespace bastion {
namespace {

LinkRange CodeOf(const Segment& segment, std::span<const Section> sections) {
  const LinkRange whole{segment.memory.start, std::min(segment.file.size, segment.memory.size)};
  LinkAddress start = whole.end();
  LinkAddress end = whole.start;
  for (const Section& section : sections) {
    if ((section.flags & SHF_EXECINSTR) == 0 || !whole.Contains(section.memory.start)) continue;
    start = std::min(start, section.memory.start);
    end = std::max(end, std::min(section.memory.end(), whole.end()));
  }
  if (start < end) return {start, end - start};
  return sections.empty() ? whole : LinkRange{};
}

}  // namespace

std::optional<CodeDigest> DigestOf(const ElfImage& image, std::span<const LinkRange> ranges) {
  XXH128_hash_t digest{};
  for (const LinkRange& range : ranges) {
    const Bytes bytes = image.BytesFrom(range.start);
    if (bytes.empty() || bytes.size() < range.size) return std::nullopt;
    if ((image.LoadSegmentAt(range.start)->flags & PF_X) == 0) return std::nullopt;
    digest = XXH3_128bits_withSeed(bytes.data(), range.size, digest.low64 ^ range.start.value());
  }
  return std::bit_cast<CodeDigest>(digest);
}

CodeBytes::CodeBytes(const ElfImage& image) {
  const std::vector<Section> sections = image.Sections();
  uint64_t total = 0;
  for (const Segment& segment : image.segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
    const LinkRange range = CodeOf(segment, sections);
    if (range.size == 0) continue;
    total += range.size;
    const bool in_order = ranges_.empty() || ranges_.back().end() <= range.start;
    if (!in_order || range.end() < range.start || total > image.bytes().size() ||
        image.LoadSegmentAt(range.start) != &segment) {
      throw Error(ErrorKind::kDamaged, "its executable segments overlap");
    }
    ranges_.push_back(range);
    bytes_.push_back(image.BytesFrom(range.start).first(range.size));
  }
  if (hull().size > kMaxCodeSpan) {
    throw Error(ErrorKind::kTooLarge, "its code is spread over more than 2 GiB");
  }
}

LinkRange CodeBytes::hull() const {
  if (ranges_.empty()) return {};
  return {ranges_.front().start, ranges_.back().end() - ranges_.front().start};
}

}  // namespace bastion
