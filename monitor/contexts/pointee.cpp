#include "monitor/contexts/pointee.h"

#include <sys/socket.h>

#include <algorithm>

namespace bastion::monitor {
namespace {

std::optional<Pointee> ReadString(Memory& memory, ProcessAddress address) {
  std::optional<std::string> text = memory.GetString(address, kMaxStringSize);
  if (!text) return std::nullopt;
  const bool oversized = text->size() == kMaxStringSize;
  text->push_back('\0');
  return Pointee{address, std::move(*text), {}, oversized};
}

std::optional<Pointee> ReadVector(Memory& memory, ProcessAddress address) {
  Pointee vector{address};
  for (size_t total = 0;;) {
    vector.oversized |= total > kMaxVectorSize;
    const auto pointer = vector.oversized ? 0 : memory.Get<uint64_t>(address + vector.bytes.size());
    if (!pointer) return std::nullopt;
    vector.bytes.append(reinterpret_cast<const char*>(&*pointer), sizeof *pointer);
    if (*pointer == 0) return vector;
    std::optional<Pointee> element = ReadString(memory, ProcessAddress(*pointer));
    if (!element) return std::nullopt;
    total += sizeof *pointer + element->bytes.size();
    vector.oversized = element->oversized;
    vector.elements.push_back(std::move(*element));
  }
}

}  // namespace

std::vector<std::string> Pointee::texts() const {
  std::vector<std::string> strings(elements.size());
  std::ranges::transform(elements, strings.begin(), &Pointee::text);
  return strings;
}

std::optional<Pointee> ReadPointee(Memory& memory, const Parameter& parameter,
                                   ProcessAddress address, uint64_t length) {
  if (parameter.shape == Shape::kString) return ReadString(memory, address);
  if (parameter.shape == Shape::kStringVector) return ReadVector(memory, address);
  const size_t limit = parameter.shape == Shape::kArray ? kMaxArraySize : sizeof(sockaddr_storage);
  if (length > limit / parameter.element_size) return std::nullopt;
  Pointee array{address, std::string(length * parameter.element_size, '\0')};
  if (!memory.Read(address, array.bytes.data(), array.bytes.size())) return std::nullopt;
  return array;
}

}  // namespace bastion::monitor
