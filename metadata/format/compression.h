// The maps of libraries are stored as Zstandard frames.
#pragma once

#include <cstdint>
#include <vector>

#include "metadata/base/byte_reader.h"
#include "metadata/base/file.h"

namespace bastion {

std::vector<uint8_t> Compress(Bytes bytes);
// Throws Error if the frame is damaged, or would give more than `limit` bytes.
Mapping Decompress(Bytes frame, size_t limit);

}  // namespace bastion
