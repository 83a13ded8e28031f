#include "monitor/sys/cet.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "metadata/base/byte_reader.h"

namespace bastion::monitor {
namespace {

constexpr int kArchShadowStackStatus = 0x5005;
constexpr std::string_view kCapabilities = "glibc.cpu.hwcaps=";
constexpr std::string_view kShadowStackControl = "glibc.cpu.x86_shstk=";

}  // namespace

void ShadowStack::NoteEnabled() {
  if (was_missed) return;
  active = true;
  reason.clear();
}

void ShadowStack::NoteMissed(std::string why) {
  if (std::exchange(was_missed, true)) return;
  active = false;
  reason = std::move(why);
}

std::string WhyMachineLacksShadowStack() {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]);
  if ((words[2] & bit_SHSTK) == 0) return "the CPU has no shadow stack";
  uint64_t features = 0;
  if (syscall(SYS_arch_prctl, kArchShadowStackStatus, &features) == 0) return {};
  return "the kernel has no user shadow stack (Linux 6.6 or later, built with it)";
}

bool IsMarkedForShadowStack(const ElfImage& image) {
  const Segment* segment = image.FindSegment(PT_GNU_PROPERTY);
  if (segment == nullptr) return false;
  // After the note's header and "GNU" come properties: a type, a size, and data padded to 8.
  uint64_t offset = sizeof(Elf64_Nhdr) + 4;
  while (const auto property = ReadAt<std::array<uint32_t, 3>>(segment->contents, offset)) {
    const auto [type, size, data] = *property;
    if (type == GNU_PROPERTY_X86_FEATURE_1_AND)
      return (data & GNU_PROPERTY_X86_FEATURE_1_SHSTK) != 0;
    offset += 8 + ((size + uint64_t{7}) & ~uint64_t{7});
  }
  return false;
}

// glibc writes this call in assembly, so no compiler changes its instructions.
bool CanEnableShadowStack(const ElfImage& loader) {
  constexpr std::array<uint8_t, 12> kCall{0xbf, 0x01, 0x50, 0, 0,  // mov $ARCH_SHSTK_ENABLE, %edi
                                          0xb8, 0x9e, 0,    0, 0,  // mov $SYS_arch_prctl, %eax
                                          0x0f, 0x05};             // syscall
  return std::ranges::any_of(loader.segments(), [&](const Segment& segment) {
    const Bytes code = segment.contents;
    return (segment.flags & PF_X) != 0 &&
           memmem(code.data(), code.size(), kCall.data(), kCall.size()) != nullptr;
  });
}

Tunables Tunables::FromEnvironment() {
  const char* text = getenv("GLIBC_TUNABLES");
  return Tunables(text != nullptr ? text : "");
}

// The last setting of a name counts.
std::string_view Tunables::ValueOf(std::string_view name) const {
  const size_t start = text_.rfind(name);
  if (start == std::string::npos) return {};
  const std::string_view rest = std::string_view(text_).substr(start + name.size());
  return rest.substr(0, rest.find(':'));
}

bool Tunables::HasCapability(std::string_view capability) const {
  const std::string list = "," + std::string(ValueOf(kCapabilities)) + ",";
  return list.find("," + std::string(capability) + ",") != std::string::npos;
}

bool Tunables::AsksForShadowStack() const { return HasCapability("SHSTK"); }

bool Tunables::ForbidsShadowStack() const {
  return HasCapability("-SHSTK") || ValueOf(kShadowStackControl) == "off";
}

std::string Tunables::WithShadowStack(bool may_drop) const {
  std::string result = text_;
  const auto append = [&](std::string_view name, std::string_view value) {
    result += (result.empty() ? "" : ":") + std::string(name) + std::string(value);
  };
  const size_t start = result.rfind(kCapabilities);
  if (start == std::string::npos) {
    append(kCapabilities, "SHSTK");
  } else if (!AsksForShadowStack()) {
    result.insert(std::min(result.find(':', start), result.size()), ",SHSTK");
  }
  if (may_drop && ValueOf(kShadowStackControl).empty()) append(kShadowStackControl, "permissive");
  return result;
}

}  // namespace bastion::monitor
