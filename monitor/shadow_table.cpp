#include "monitor/shadow_table.h"

#include <algorithm>

namespace bastion::monitor {

uint32_t ShadowTable::UnitAt(uint64_t offset) {
  const uint32_t unit = memory_.Get<uint32_t>(location_.base + offset).value_or(SHADOW_ABSENT);
  return shadow_unit_offset(unit) < SHADOW_MAX_SIZE ? unit : uint32_t{SHADOW_ABSENT};
}

uint32_t ShadowTable::LeafOf(ProcessAddress address) {
  if (!exists() || address.value() >> SHADOW_ADDRESS_BITS != 0) return SHADOW_ABSENT;
  const uint64_t top_entry = shadow_top_entry(address.value());
  if (location_.top_entry != top_entry || location_.directory == SHADOW_ABSENT) {
    location_.directory = UnitAt(top_entry);
    location_.top_entry = top_entry;
  }
  if (location_.directory == SHADOW_ABSENT) return SHADOW_ABSENT;
  return UnitAt(shadow_directory_entry(location_.directory, address.value()));
}

void ShadowTable::Read(ProcessAddress address, std::span<uint8_t> values,
                       std::span<uint8_t> classes) {
  for (size_t done = 0; done < values.size();) {
    const ProcessAddress next = address + done;
    const size_t size = std::min(values.size() - done, kPageSize - (next.value() % kPageSize));
    const uint32_t leaf = LeafOf(next);
    const ProcessAddress shadow = location_.base + shadow_value_offset(leaf, next.value());
    if (leaf == SHADOW_ABSENT || !memory_.Read(shadow, &values[done], size) ||
        !memory_.Read(shadow + SHADOW_PAGE_SIZE, &classes[done], size)) {
      std::ranges::fill(values.subspan(done, size), 0);
      std::ranges::fill(classes.subspan(done, size), SHADOW_CLASS_NONE);
    }
    done += size;
  }
}

}  // namespace bastion::monitor
