// Vectors that serve as sets.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

namespace bastion {

template <typename T, typename Key = std::identity>
void SortUnique(std::vector<T>& items, Key key = {}) {
  std::sort(items.begin(), items.end(), [&](const T& a, const T& b) { return key(a) < key(b); });
  const auto same = [&](const T& a, const T& b) { return key(a) == key(b); };
  items.erase(std::unique(items.begin(), items.end(), same), items.end());
}

// For a short list whose order matters.
template <typename T>
void AppendOnce(std::vector<T>& items, const T& item) {
  if (std::ranges::count(items, item) == 0) items.push_back(item);
}

// The items whose key is from `low` to `high`, both included. They must be sorted by it.
template <typename T, typename Value, typename Key>
std::span<const T> Between(std::span<const T> items, Value low, Value high, Key key) {
  const auto first = std::partition_point(
      items.begin(), items.end(), [&](const T& item) { return std::invoke(key, item) < low; });
  // The run is short, so a scan beats a second search.
  const auto last = std::find_if(first, items.end(),
                                 [&](const T& item) { return high < std::invoke(key, item); });
  return {first, last};
}

}  // namespace bastion
