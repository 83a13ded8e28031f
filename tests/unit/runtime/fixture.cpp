#include "tests/unit/runtime/fixture.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// The pass makes these constants. Here a forked child may turn itself into a library.
extern "C" {
bool bastion_in_library = false;
// Where the machine has keys, a write that forgets to unlock the table then faults.
bool bastion_locks_table = true;
}

namespace bastion {

constexpr uint64_t kReserved = 3 * kFilterSpan;

void RuntimeTest::SetUp() {
  __bastion_start(true);
  ASSERT_EQ(syscall(SYS_arch_prctl, ARCH_GET_GS, &base_), 0);
  Unlocked([](shadow_header& header) { header.damage_count = 0; });
  reserved_ = mmap(nullptr, kReserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(reserved_, MAP_FAILED);
  const uint64_t middle =
      (reinterpret_cast<uint64_t>(reserved_) + kSize + kFilterSpan) & -kFilterSpan;
  bytes_ = reinterpret_cast<uint8_t*>(middle - (kSize / 2));
  ASSERT_EQ(mprotect(bytes_, kSize, PROT_READ | PROT_WRITE), 0);
}

void RuntimeTest::TearDown() {
  __bastion_unmapped(bytes_, kSize);
  munmap(reserved_, kReserved);
}

void RuntimeTest::InChild(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::fflush(stdout);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

void RuntimeTest::Unlocked(const std::function<void(shadow_header&)>& change) {
  const int key = static_cast<int>(Header().key);
  if (key != 0) pkey_set(key, 0);
  change(*reinterpret_cast<shadow_header*>(base_));
  if (key != 0) pkey_set(key, PKEY_DISABLE_WRITE);
}

uint64_t RuntimeTest::OffsetOf(const void* address, int64_t root) const {
  const auto at = reinterpret_cast<uint64_t>(address);
  const auto directory = At<uint32_t>(shadow_root_entry(root, at));
  return shadow_value_offset(At<uint32_t>(shadow_directory_entry(directory, at)), at);
}

bool RuntimeTest::IsInFilter(const void* address) const {
  const uint64_t line = reinterpret_cast<uint64_t>(address) % kFilterSpan / kLine;
  return At<uint8_t>(SHADOW_FILTER_OFFSET + line) != 0;
}

bool RuntimeTest::Differs(const uint8_t* byte) const {
  return ClassAt(byte) != kNone && ClassAt(byte) != kGivenUp && ValueAt(byte) != *byte;
}

std::vector<shadow_damage> RuntimeTest::Damage() const {
  std::vector<shadow_damage> records(Header().damage_count);
  std::memcpy(records.data(), Place(SHADOW_DAMAGE_OFFSET), records.size() * sizeof(shadow_damage));
  return records;
}

uint8_t* RuntimeTest::TrackText(uint64_t offset, const std::string& text, uint8_t shadow_class) {
  std::memcpy(bytes_ + offset, text.c_str(), text.size() + 1);
  __bastion_track(bytes_ + offset, text.size() + 1, shadow_class);
  return bytes_ + offset;
}

}  // namespace bastion
