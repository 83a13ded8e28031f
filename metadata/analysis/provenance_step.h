// What one instruction, other than a call, does to the provenance of registers and slots.
#pragma once

#include <cstdint>
#include <optional>

#include "metadata/analysis/binary.h"
#include "metadata/analysis/provenance.h"

namespace bastion::analysis {

struct Write {
  Provenance address;
  std::optional<uint64_t> size;  // None if the length is not a constant.
  Provenance value;
  // It may lie anywhere in a buffer, whatever its offset: the pointer was advanced beforehand.
  bool is_in_buffer = false;
};

struct StepResult {
  std::optional<Write> write;
  // What the instruction has made by adding a constant to an unknown pointer.
  std::optional<int64_t> added_offset;
};

// The length of `count` elements, if that is a constant that an object's size could be.
std::optional<uint64_t> LengthOf(const Provenance& count, uint32_t element_size = 1);

// Updates the state. Throws Error if there is no instruction at the address.
StepResult Step(const Binary& binary, LinkAddress address, ProvenanceState& state);

}  // namespace bastion::analysis
