#include "monitor/sys/memory.h"

#include <algorithm>
#include <cstring>

namespace bastion::monitor {
namespace {

constexpr size_t kMaxPlannedRanges = 16;
constexpr uint64_t kMaxPlannedRangeSize = 64 << 10;
constexpr uint64_t kStringStep = 128;

// Ranges with less than a page between them become one: no unmapped page can lie there, and the
// kernel's cost is per range.
void AddToPlan(ReadPlan& plan, ProcessRange added) {
  if (added.size > kMaxPlannedRangeSize || added.end() < added.start) return;
  for (ProcessRange& range : plan) {
    const ProcessAddress start = std::min(range.start, added.start);
    const uint64_t size = std::max(range.end(), added.end()) - start;
    if (size < range.size + added.size + kPageSize && size <= kMaxPlannedRangeSize) {
      range = {start, size};
      return;
    }
  }
  if (plan.size() < kMaxPlannedRanges) plan.push_back(added);
}

}  // namespace

[[gnu::hot]] void Memory::Begin(MemorySource& source, ReadPlan* plan) {
  source_ = &source;
  plan_ = plan;
  plan_fetched_ = plan == nullptr;
  chunks_.clear();
  missed_.clear();
  recent_ = {};
  if (!pages_.empty()) pages_ = decltype(pages_)();
}

[[gnu::hot]] void Memory::FetchPlan() {
  plan_fetched_ = true;
  size_t total = 0;
  for (const ProcessRange& range : *plan_) {
    chunks_.push_back({range, total, false});
    total += range.size;
  }
  if (planned_bytes_.size() < total) planned_bytes_.resize(total);
  if (total != 0) chunks_.resize(source_->Fetch(*plan_, planned_bytes_.data()));
}

[[gnu::hot]] void Memory::RevisePlan() {
  if (plan_ == nullptr || (missed_.empty() && std::ranges::all_of(chunks_, &Chunk::used))) return;
  for (const Chunk& chunk : chunks_) {
    if (chunk.used) AddToPlan(missed_, chunk.range);
  }
  plan_->clear();
  std::ranges::sort(missed_, {}, &ProcessRange::start);
  for (const ProcessRange& range : missed_) {
    if (plan_->empty() || range.start >= plan_->back().end()) {
      plan_->push_back(range);
    } else {
      plan_->back().size = std::max(plan_->back().end(), range.end()) - plan_->back().start;
    }
  }
}

std::unique_ptr<Memory::Page> Memory::FetchPage(ProcessAddress start) {
  auto page = std::make_unique<Page>();
  const ProcessRange range{start, kPageSize};
  return source_->Fetch({&range, 1}, page->data()) == 1 ? std::move(page) : nullptr;
}

// A page supplies only the bytes that no chunk holds.
[[gnu::hot]] std::span<const uint8_t> Memory::From(ProcessAddress address, size_t wanted) {
  if (!plan_fetched_) FetchPlan();
  for (Chunk& chunk : chunks_) {
    if (chunk.range.Contains(address)) {
      chunk.used = true;
      recent_ = chunk.range;
      recent_bytes_ = &planned_bytes_[chunk.offset];
      return {recent_bytes_ + (address - chunk.range.start),
              std::min<size_t>(wanted, chunk.range.end() - address)};
    }
    wanted = std::min<size_t>(wanted, chunk.range.start - address);
  }
  const uint64_t offset = address.value() % kPageSize;
  const auto [entry, added] = pages_.try_emplace(address.value() - offset);
  if (added) entry->second = FetchPage(address - offset);
  if (!entry->second) return {};
  wanted = std::min<size_t>(wanted, kPageSize - offset);
  AddToPlan(missed_, {address, wanted});
  return {entry->second->data() + offset, wanted};
}

[[gnu::hot]] bool Memory::ReadInPieces(ProcessAddress address, void* out, size_t size) {
  for (size_t done = 0; done < size;) {
    const auto bytes = From(address + done, size - done);
    if (bytes.empty()) return false;
    std::memcpy(static_cast<uint8_t*>(out) + done, bytes.data(), bytes.size());
    done += bytes.size();
  }
  return true;
}

std::optional<std::string> Memory::GetString(ProcessAddress address, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const auto bytes = From(address + text.size(), std::min(limit - text.size(), kStringStep));
    if (bytes.empty()) return std::nullopt;
    const auto end = std::ranges::find(bytes, 0);
    text.append(bytes.begin(), end);
    if (end != bytes.end()) break;
  }
  return text;
}

}  // namespace bastion::monitor
