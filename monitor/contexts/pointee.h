// What a pointer argument points to, read as the kernel would read it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "metadata/syscalls/syscall_table.h"
#include "monitor/sys/memory.h"

namespace bastion::monitor {

// The kernel refuses anything longer, so reading a little past these limits is enough.
inline constexpr size_t kMaxStringSize = size_t{128} << 10;
inline constexpr size_t kMaxVectorSize = size_t{6} << 20;
inline constexpr size_t kMaxArraySize = size_t{256} << 10;

struct Pointee {
  ProcessAddress address;
  std::string bytes;              // With a string's NUL, and a vector's null pointer.
  std::vector<Pointee> elements;  // The strings of a vector.
  // It is past a limit, and only its start is here, with an end put to it. The call will fail.
  bool oversized = false;

  std::span<const uint8_t> data() const {
    return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  }
  std::string text() const { return bytes.substr(0, bytes.size() - 1); }  // Of a string.
  std::vector<std::string> texts() const;                                 // Of a vector.
};

// `length` is the value of the parameter that gives the length, if the shape has one. Nothing if
// the memory is unreadable, or the kernel would refuse the length.
std::optional<Pointee> ReadPointee(Memory& memory, const Parameter& parameter,
                                   ProcessAddress address, uint64_t length);

constexpr bool HasLength(Shape shape) {
  return shape == Shape::kSocketAddress || shape == Shape::kArray;
}

// The part of a register that the kernel reads.
constexpr uint64_t Narrow(Shape shape, uint64_t value) {
  return shape == Shape::kInt ? static_cast<uint32_t>(value) : value;
}

}  // namespace bastion::monitor
