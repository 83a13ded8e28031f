// The table as the monitor reads it, by the layout alone, and some memory for it to mirror.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "runtime-lib/bastion_runtime.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {

inline constexpr uint64_t kPage = SHADOW_PAGE_SIZE;
inline constexpr uint64_t kLine = SHADOW_LINE_SIZE;
inline constexpr uint64_t kFilterSpan = uint64_t{SHADOW_FILTER_SIZE} * kLine;

// One class of each kind.
inline constexpr uint8_t kNone = SHADOW_CLASS_NONE;
inline constexpr uint8_t kPrivate = SHADOW_FIRST_PRIVATE + 5;
inline constexpr uint8_t kField = SHADOW_FIRST_FIELD;
inline constexpr uint8_t kBuffer = SHADOW_FIRST_BUFFER;
inline constexpr uint8_t kText = SHADOW_FIRST_TEXT;
inline constexpr uint8_t kBlock = SHADOW_FIRST_BLOCK;
inline constexpr uint8_t kGivenUp = SHADOW_CLASS_FOREIGN;

inline uint64_t Only(uint8_t one) { return bastion_selector(one, one, one); }
inline uint64_t From(uint8_t first) { return bastion_selector(0, first, kGivenUp - 1); }

class RuntimeTest : public testing::Test {
 protected:
  static constexpr uint64_t kSize = 4 * kPage;

  void SetUp() override;
  void TearDown() override;

  // Runs `body` in a forked child. Threads and shared entries change how a process uses the table
  // for the rest of its life, so tests of them need one.
  static void InChild(const std::function<void()>& body);
  // Lets the test itself write the table.
  void Unlocked(const std::function<void(shadow_header&)>& change);

  template <typename T>
  T At(uint64_t offset) const {
    T value;
    std::memcpy(&value, Place(offset), sizeof value);
    return value;
  }
  char* Place(uint64_t offset) const { return reinterpret_cast<char*>(base_ + offset); }
  shadow_header Header() const { return At<shadow_header>(0); }
  uint64_t OffsetOf(const void* address, int64_t root = SHADOW_ENTRIES_ROOT) const;
  uint8_t ValueAt(const void* address, int64_t root = SHADOW_ENTRIES_ROOT) const {
    return At<uint8_t>(OffsetOf(address, root));
  }
  uint8_t ClassAt(const void* address, int64_t root = SHADOW_ENTRIES_ROOT) const {
    return At<uint8_t>(OffsetOf(address, root) + kPage);
  }
  bool IsInFilter(const void* address) const;
  // Whether the byte has an entry that is compared, and differs from it.
  bool Differs(const uint8_t* byte) const;
  std::vector<shadow_damage> Damage() const;

  // Puts a string in `bytes_` and gives it entries.
  uint8_t* TrackText(uint64_t offset, const std::string& text, uint8_t shadow_class);

  // kSize zeros. Their middle is a multiple of 4 GiB, where pages, directories and the filter all
  // end. The addresses up to kFilterSpan further on are reserved.
  uint8_t* bytes_ = nullptr;

 private:
  uint64_t base_ = 0;
  void* reserved_ = nullptr;
};

}  // namespace bastion
