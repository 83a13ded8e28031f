// A checked, zero-copy view of a CodeMap buffer (metadata/format/code_map.fbs).
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "generated/code_map_generated.h"
#include "metadata/base/address.h"
#include "metadata/base/byte_reader.h"
#include "metadata/elf/elf_image.h"

namespace bastion {

using FunctionIndex = uint32_t;

uint32_t HashName(std::string_view name);  // Never 0.

constexpr size_t BucketOf(uint32_t hash, size_t bucket_count) {
  return (hash * bucket_count) >> 32;
}

template <typename T>
std::span<const T> SpanOf(const flatbuffers::Vector<const T*>* vector) {
  return {reinterpret_cast<const T*>(vector->Data()), vector->size()};
}

inline std::span<const uint32_t> SpanOf(const flatbuffers::Vector<uint32_t>* vector) {
  return {vector->data(), vector->size()};
}

inline Bytes BytesIn(const flatbuffers::Vector<uint8_t>* vector) {
  return {vector->Data(), vector->size()};
}

// Whether these parts of the image, which are offsets from `base`, are code with this digest.
bool HasCodeDigest(const ElfImage& image, uint64_t base, std::span<const code::Extent> extents,
                   Bytes digest);

class CodeMap {
 public:
  // The buffer must be 8-byte aligned and outlive the view. Throws Error unless every index in it
  // is in range.
  explicit CodeMap(Bytes buffer);

  const code::CodeMap& tables() const { return *tables_; }
  std::span<const code::Function> functions() const { return SpanOf(tables_->functions()); }
  std::span<const code::Transfer> calls() const { return SpanOf(tables_->calls()); }
  std::span<const code::Transfer> jumps() const { return SpanOf(tables_->jumps()); }
  std::span<const code::Operands> syscalls() const { return SpanOf(tables_->syscalls()); }
  std::span<const code::Target> data_takes() const { return SpanOf(tables_->data_takes()); }
  std::span<const code::Import> imports() const { return SpanOf(tables_->imports()); }
  std::span<const code::Export> exports() const { return SpanOf(tables_->exports()); }

  // Whether the map was made from this image's instructions.
  bool Describes(const ElfImage& image) const;

  LinkAddress AddressOf(uint32_t offset) const { return LinkAddress(tables_->base() + offset); }
  std::optional<uint32_t> OffsetOf(LinkAddress address) const;

  // The function that holds an instruction. For a return address, pass that address less one.
  std::optional<FunctionIndex> FunctionAt(LinkAddress address) const;
  LinkRange RangeOf(FunctionIndex function) const;
  bool Has(FunctionIndex function, code::FunctionFlag flag) const {
    return (functions()[function].flags() & static_cast<uint32_t>(flag)) != 0;
  }

  // Each of these takes the address just after the instruction, and returns null if it is no such
  // instruction.
  const code::Transfer* CallEndingAt(LinkAddress end) const;
  const code::Operands* SyscallEndingAt(LinkAddress end) const;
  const code::Operands* ForwarderCallEndingAt(LinkAddress end) const;

  // How to unwind from an instruction that has no FDE: PLT stubs, start files, the tail of clone.
  // Null if its frame could not be worked out. For a return address, pass that address less one.
  const code::FrameRule* FrameRuleAt(LinkAddress address) const;

  std::span<const code::Transfer> CallsOf(FunctionIndex function) const;
  std::span<const code::Transfer> JumpsOf(FunctionIndex function) const;
  std::span<const code::Target> TakesOf(FunctionIndex function) const;
  std::span<const code::Name> LookupsOf(FunctionIndex function) const;
  std::span<const uint32_t> SyscallNumbersOf(FunctionIndex function) const;

  size_t object_count() const { return tables_->objects()->size() - 1; }
  std::span<const code::Target> TakesOfObject(uint32_t object) const;

  // Every export whose name has this hash; the caller compares the names.
  std::span<const code::Export> ExportsHashed(uint32_t hash) const;
  // The function that an export names; one of them if it has several versions.
  std::optional<FunctionIndex> FindExport(std::string_view name) const;

  std::string_view Text(const code::Name& name) const;
  std::string_view ImportName(const code::Target& target) const;  // Empty unless it is an import.
  const code::Value& ValueOf(const code::Operands& operands, uint32_t position) const;
  std::span<const uint64_t> ConstantsOf(const code::Value& value) const;

 private:
  template <typename T>
  std::span<const T> RowsOf(FunctionIndex function, std::span<const T> table,
                            uint32_t (code::Rows::*first)() const) const;

  const code::CodeMap* tables_;
};

}  // namespace bastion
