// The stores that a module's machine code makes through pointers, and so perhaps into the memory of
// another module. Stores to its own stack, data and thread-local variables are left out.
#pragma once

#include <compare>
#include <cstdint>
#include <set>

#include "metadata/code_map.h"

namespace bastion::analysis {

struct PointerStore {
  int64_t displacement;  // From the pointer.
  uint32_t size;

  auto operator<=>(const PointerStore&) const = default;
};

struct PointerStores {
  // Some store may land at any distance from its pointer. The sets below are then incomplete.
  bool is_unbounded = false;
  std::set<PointerStore> stores;
  // The constants that the code adds to what may be a pointer, as in taking a field's address.
  std::set<int64_t> added_offsets;
};

PointerStores FindPointerStores(const ElfImage& image, const CodeMap& code);  // Throws Error.

}  // namespace bastion::analysis
