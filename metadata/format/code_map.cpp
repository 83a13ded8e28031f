#include "metadata/format/code_map.h"

#include <xxhash.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "metadata/elf/code_bytes.h"
#include "metadata/syscalls/syscall_names.h"

namespace bastion {
namespace {

constexpr size_t kMaxCodeRanges = 1024;

[[noreturn, gnu::noinline]] void Reject() {
  throw Error(ErrorKind::kDamaged, "its map of the code is damaged");
}

void Require(bool holds) {
  if (!holds) Reject();
}

// FlatBuffers' verifier keeps reads inside the buffer; this keeps them inside the right table.
class IndexChecker {
 public:
  explicit IndexChecker(const code::CodeMap& map) : map_(map) {}

  void CheckAll() const {
    const auto& strings = *map_.strings();
    Require(strings.size() == 0 || strings[strings.size() - 1] == 0);
    Require(map_.code()->size() <= kMaxCodeRanges);
    Require(map_.constants()->size() == 0 ||
            reinterpret_cast<uintptr_t>(map_.constants()->Data()) % alignof(uint64_t) == 0);
    CheckSorted(map_.functions(), &code::Function::start);
    CheckSorted(map_.frame_rules(), &code::FrameRule::start);
    CheckSorted(map_.calls(), &code::Transfer::end);
    CheckSorted(map_.jumps(), &code::Transfer::end);
    CheckSorted(map_.syscalls(), &code::Operands::end);
    CheckSorted(map_.forwarder_calls(), &code::Operands::end);
    CheckEach(map_.takes());
    CheckEach(map_.lookups());
    CheckEach(map_.exports());
    CheckEach(map_.data_takes());
    CheckEach(map_.object_takes());
    CheckEach(map_.imports());
    CheckEach(map_.values());
    for (const uint32_t number : SpanOf(map_.syscall_numbers())) Require(number < kSyscallLimit);

    const auto rows = SpanOf(map_.rows());
    Require(rows.size() == map_.functions()->size() + 1);
    CheckStarts(rows, &code::Rows::calls, map_.calls()->size());
    CheckStarts(rows, &code::Rows::jumps, map_.jumps()->size());
    CheckStarts(rows, &code::Rows::takes, map_.takes()->size());
    CheckStarts(rows, &code::Rows::lookups, map_.lookups()->size());
    CheckStarts(rows, &code::Rows::syscall_numbers, map_.syscall_numbers()->size());
    Require(map_.export_buckets()->size() >= 2 && map_.objects()->size() >= 1);
    CheckStarts(SpanOf(map_.objects()), std::identity(), map_.object_takes()->size());
    CheckStarts(SpanOf(map_.export_buckets()), std::identity(), map_.exports()->size());
  }

 private:
  template <typename T>
  void CheckEach(const flatbuffers::Vector<const T*>* table) const {
    for (const T& entry : SpanOf(table)) Check(entry);
  }

  template <typename T, typename Key>
  void CheckSorted(const flatbuffers::Vector<const T*>* table, Key key) const {
    CheckEach(table);
    Require(std::ranges::is_sorted(SpanOf(table), {}, key));
  }

  template <typename T, typename Key>
  static void CheckStarts(std::span<const T> starts, Key key, size_t table_size) {
    Require(std::ranges::is_sorted(starts, {}, key) &&
            std::invoke(key, starts.back()) == table_size);
  }

  static void CheckExtent(uint32_t start, uint32_t size) {
    Require(uint64_t{start} + size <= kMaxCodeSpan);
  }
  void Check(const code::Function& function) const {
    CheckExtent(function.start(), function.size());
  }
  void Check(const code::FrameRule& rule) const { CheckExtent(rule.start(), rule.size()); }

  void Check(const code::Name& name) const { Require(name.offset() < map_.strings()->size()); }
  void Check(const code::Import& symbol) const { Check(symbol.name()); }

  void Check(const code::Transfer& transfer) const {
    Require(transfer.target().kind() != code::TargetKind::Object);
    Check(transfer.target());
  }

  void Check(const code::Target& target) const {
    const code::TargetKind kind = target.kind();
    if (kind == code::TargetKind::Object) {
      return Require(uint64_t{target.index()} + 1 < map_.objects()->size());
    }
    const bool is_import = kind == code::TargetKind::Import;
    Require(kind <= code::TargetKind::MAX);
    Require(kind == code::TargetKind::Indirect ||
            target.index() < (is_import ? map_.imports()->size() : map_.functions()->size()));
  }

  void Check(const code::Export& symbol) const {
    const code::TargetKind kind = symbol.target().kind();
    Require(kind == code::TargetKind::Function || kind == code::TargetKind::Resolved);
    Check(symbol.name());
    Check(symbol.target());
  }

  void Check(const code::Operands& operands) const {
    Require(uint64_t{operands.first()} + operands.count() <= map_.values()->size());
  }

  void Check(const code::Value& value) const {
    Require(value.kind() != code::ValueKind::Constant ||
            uint64_t{value.index()} + value.count() <= map_.constants()->size());
  }

  const code::CodeMap& map_;
};

template <typename T>
const T* EndingAt(std::span<const T> table, std::optional<uint32_t> end) {
  if (!end) return nullptr;
  const auto found = std::ranges::lower_bound(table, *end, {}, &T::end);
  return found != table.end() && found->end() == *end ? &*found : nullptr;
}

template <typename T>
const T* Holding(std::span<const T> table, std::optional<uint32_t> offset) {
  if (!offset) return nullptr;
  const auto next = std::ranges::upper_bound(table, *offset, {}, &T::start);
  return next != table.begin() && *offset - next[-1].start() < next[-1].size() ? &next[-1]
                                                                               : nullptr;
}

}  // namespace

uint32_t HashName(std::string_view name) {
  return std::max(static_cast<uint32_t>(XXH3_64bits(name.data(), name.size())), 1U);
}

bool HasCodeDigest(const ElfImage& image, uint64_t base, std::span<const code::Extent> extents,
                   Bytes digest) {
  Require(extents.size() <= kMaxCodeRanges);  // Those of an outline have not been counted yet.
  std::vector<LinkRange> ranges;
  for (const code::Extent& extent : extents)
    ranges.push_back({LinkAddress(base + extent.start()), extent.size()});
  const auto found = DigestOf(image, ranges);
  return found && std::ranges::equal(*found, digest);
}

CodeMap::CodeMap(Bytes buffer) {
  Require(buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
          reinterpret_cast<uintptr_t>(buffer.data()) % alignof(uint64_t) == 0);
  flatbuffers::Verifier verifier(buffer.data(), buffer.size());
  Require(code::VerifyCodeMapBuffer(verifier));
  tables_ = code::GetCodeMap(buffer.data());
  IndexChecker(*tables_).CheckAll();
}

bool CodeMap::Describes(const ElfImage& image) const {
  return HasCodeDigest(image, tables_->base(), SpanOf(tables_->code()), BytesIn(tables_->digest()));
}

std::optional<uint32_t> CodeMap::OffsetOf(LinkAddress address) const {
  const uint64_t offset = address - AddressOf(0);
  if (offset > std::numeric_limits<uint32_t>::max()) return std::nullopt;
  return offset;
}

std::optional<FunctionIndex> CodeMap::FunctionAt(LinkAddress address) const {
  const code::Function* function = Holding(functions(), OffsetOf(address));
  if (function == nullptr) return std::nullopt;
  return function - functions().data();
}

LinkRange CodeMap::RangeOf(FunctionIndex function) const {
  return {AddressOf(functions()[function].start()), functions()[function].size()};
}

const code::Transfer* CodeMap::CallEndingAt(LinkAddress end) const {
  return EndingAt(calls(), OffsetOf(end));
}

const code::Operands* CodeMap::SyscallEndingAt(LinkAddress end) const {
  return EndingAt(syscalls(), OffsetOf(end));
}

const code::Operands* CodeMap::ForwarderCallEndingAt(LinkAddress end) const {
  return EndingAt(SpanOf(tables_->forwarder_calls()), OffsetOf(end));
}

const code::FrameRule* CodeMap::FrameRuleAt(LinkAddress address) const {
  return Holding(SpanOf(tables_->frame_rules()), OffsetOf(address));
}

template <typename T>
std::span<const T> CodeMap::RowsOf(FunctionIndex function, std::span<const T> table,
                                   uint32_t (code::Rows::*first)() const) const {
  const auto rows = SpanOf(tables_->rows());
  return table.first((rows[function + 1].*first)()).subspan((rows[function].*first)());
}

std::span<const code::Transfer> CodeMap::CallsOf(FunctionIndex function) const {
  return RowsOf(function, calls(), &code::Rows::calls);
}

std::span<const code::Transfer> CodeMap::JumpsOf(FunctionIndex function) const {
  return RowsOf(function, jumps(), &code::Rows::jumps);
}

std::span<const code::Target> CodeMap::TakesOf(FunctionIndex function) const {
  return RowsOf(function, SpanOf(tables_->takes()), &code::Rows::takes);
}

std::span<const code::Name> CodeMap::LookupsOf(FunctionIndex function) const {
  return RowsOf(function, SpanOf(tables_->lookups()), &code::Rows::lookups);
}

std::span<const uint32_t> CodeMap::SyscallNumbersOf(FunctionIndex function) const {
  return RowsOf(function, SpanOf(tables_->syscall_numbers()), &code::Rows::syscall_numbers);
}

std::span<const code::Target> CodeMap::TakesOfObject(uint32_t object) const {
  const auto starts = SpanOf(tables_->objects());
  return SpanOf(tables_->object_takes()).first(starts[object + 1]).subspan(starts[object]);
}

std::span<const code::Export> CodeMap::ExportsHashed(uint32_t hash) const {
  const auto starts = SpanOf(tables_->export_buckets());
  const size_t bucket = BucketOf(hash, starts.size() - 1);
  return Between(exports().first(starts[bucket + 1]).subspan(starts[bucket]), hash, hash,
                 [](const code::Export& symbol) { return symbol.name().hash(); });
}

std::optional<FunctionIndex> CodeMap::FindExport(std::string_view name) const {
  for (const code::Export& symbol : ExportsHashed(HashName(name))) {
    if (Text(symbol.name()) == name) return symbol.target().index();
  }
  return std::nullopt;
}

std::string_view CodeMap::Text(const code::Name& name) const {
  return reinterpret_cast<const char*>(tables_->strings()->Data()) + name.offset();
}

std::string_view CodeMap::ImportName(const code::Target& target) const {
  return target.kind() == code::TargetKind::Import ? Text(imports()[target.index()].name()) : "";
}

const code::Value& CodeMap::ValueOf(const code::Operands& operands, uint32_t position) const {
  static const code::Value kUnknown;
  if (position >= operands.count()) return kUnknown;
  return SpanOf(tables_->values())[operands.first() + position];
}

std::span<const uint64_t> CodeMap::ConstantsOf(const code::Value& value) const {
  if (value.kind() != code::ValueKind::Constant || value.count() == 0) return {};
  return {tables_->constants()->data() + value.index(), value.count()};
}

}  // namespace bastion
