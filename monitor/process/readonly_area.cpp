#include "monitor/process/readonly_area.h"

#include <sys/mman.h>
#include <sys/syscall.h>

namespace bastion::monitor {
namespace {

constexpr ProcessRange kArea{ProcessAddress(kReadOnlyAreaStart), kReadOnlyAreaSize};

Syscall CallToMap(ProcessRange range) {
  return {SYS_mmap,
          {range.start.value(), range.size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0}};
}

}  // namespace

bool MapReadOnly(const Injector& injector, ProcessRange range) {
  const int64_t result = injector.Run(CallToMap(range));
  if (ProcessAddress(result) == range.start) return true;
  if (!IsErrorResult(result))
    injector.Run({SYS_munmap, {static_cast<uint64_t>(result), range.size}});
  return false;
}

Syscall ReadOnlyArea::MappingCall() { return CallToMap(kArea); }

bool ReadOnlyArea::Map(const Injector& injector) {
  if (base_.value() == 0 && MapReadOnly(injector, kArea)) base_ = kArea.start;
  return base_.value() != 0;
}

std::optional<ProcessAddress> ReadOnlyArea::Take(uint64_t size) {
  size = WholeWords(size + 1);
  ProcessAddress room = base_;
  for (const auto& [start, taken] : taken_) {
    if (start - room >= size) break;
    room = start + taken;
  }
  if (size > range().end() - room) return std::nullopt;
  taken_[room] = size;
  return room;
}

}  // namespace bastion::monitor
