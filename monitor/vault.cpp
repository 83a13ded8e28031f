#include "monitor/vault.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>

#include "monitor/pointee.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion::monitor {
namespace {

// In the kernel's half, where no racing thread can make anything appear.
constexpr uint64_t kUnreadable = ~uint64_t{0} << 32;

constexpr uint64_t Aligned(uint64_t size) { return (size + 7) & ~uint64_t{7}; }

}  // namespace

// The table starts at least its own greatest size below the end of the window.
Syscall Vault::MappingCall() {
  return {
      SYS_mmap,
      {SHADOW_WINDOW_END - kSize, kSize, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0}};
}

bool Vault::Map(const Injector& injector) {
  if (base_.value() != 0) return true;
  const Syscall call = MappingCall();
  const int64_t result = injector.Run(call);
  if (IsErrorResult(result)) return false;
  if (static_cast<uint64_t>(result) != call.arguments[0]) {
    injector.Run({SYS_munmap, {static_cast<uint64_t>(result), kSize}});
    return false;
  }
  base_ = ProcessAddress(result);
  return true;
}

std::optional<ProcessAddress> Vault::Take(uint64_t size) {
  size = Aligned(size + 1);
  ProcessAddress room = base_;
  for (const auto& [start, taken] : taken_) {
    if (start - room >= size) break;
    room = start + taken;
  }
  if (size > range().end() - room) return std::nullopt;
  taken_[room] = size;
  return room;
}

uint64_t PointeeCopies::Append(const std::string& bytes) {
  const uint64_t offset = bytes_.size();
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  return offset;
}

PointeeCopies::PointeeCopies(const Syscall& call, const std::vector<Parameter>& parameters,
                             Memory& memory) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (!HasPointee(parameter.shape) || call.arguments[i] == 0) continue;
    const uint64_t length =
        Narrow(parameters[parameter.length].shape, call.arguments[parameter.length]);
    const auto pointee = ReadPointee(memory, parameter, ProcessAddress(call.arguments[i]), length);
    if (!pointee) {
      arguments_[i] = std::nullopt;
      continue;
    }
    bytes_.resize(Aligned(bytes_.size()));
    uint64_t slot = *(arguments_[i] = Append(pointee->bytes));
    for (const Pointee& element : pointee->elements) {
      const uint64_t offset = Append(element.bytes);
      std::memcpy(&bytes_[slot], &offset, sizeof offset);
      pointers_.push_back(slot);
      slot += sizeof offset;
    }
  }
}

std::vector<uint8_t> PointeeCopies::PlaceAt(ProcessAddress address, Syscall& call) const {
  for (const auto& [position, offset] : arguments_) {
    call.arguments[position] = offset ? address.value() + *offset : kUnreadable;
  }
  std::vector<uint8_t> bytes = bytes_;
  for (const uint64_t slot : pointers_) {
    uint64_t pointer = 0;
    std::memcpy(&pointer, &bytes[slot], sizeof pointer);
    pointer += address.value();
    std::memcpy(&bytes[slot], &pointer, sizeof pointer);
  }
  return bytes;
}

}  // namespace bastion::monitor
