// Analyses of a module that few runs need, and that policies therefore do not store. Each is run on
// the file when it is first asked for, and all graphs that hold the module share the result.
#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "metadata/analysis/arrivals.h"
#include "metadata/analysis/handed_functions.h"
#include "metadata/analysis/pointer_stores.h"
#include "metadata/analysis/stack_moves.h"
#include "metadata/analysis/writing_imports.h"
#include "metadata/elf/source_lines.h"
#include "metadata/format/facts.h"
#include "metadata/module/deferral.h"
#include "metadata/module/module.h"

namespace bastion {

// The analyses throw Error. Under a Deferral, a slow one throws Deferred until it has run.
class LateFacts {
 public:
  explicit LateFacts(const Module& module) : module_(module) {}

  // An analysis of a smaller file takes some 20 ms at most.
  bool is_large() const { return module_.image().bytes().size() >= size_t{256} << 10; }

  // Only older maps lack these, and so need the analysis.
  std::span<const code::Arrival> arrivals() {
    if (const auto* stored = module_.code().tables().arrivals()) return SpanOf(stored);
    return Get(arrivals_,
               [this] { return analysis::FindArrivals(analysis::DecodedModule(module_.image())); });
  }

  std::vector<LinkAddress> ArrivalsIn(FunctionIndex function, code::ArrivalKind kind);

  const analysis::StackMoves& stack_moves() {
    return Get(stack_moves_,
               [this] { return analysis::FindStackMoves(module_.image(), module_.code()); });
  }

  const std::vector<LinkAddress>& handed_functions() {
    return Get(handed_, [this] { return analysis::FindHandedFunctions(module_.image()); });
  }

  const analysis::PointerStores& pointer_stores(const analysis::Allocators& allocators = {}) {
    auto& entry = *pointer_stores_.try_emplace(allocators).first;
    return Get(entry.second, [this, &entry] {
      return analysis::FindPointerStores(module_.image(), entry.first);
    });
  }

  const std::vector<std::string_view>& writing_imports() {
    return Get(writing_imports_, [this] { return analysis::FindWritingImports(module_.image()); });
  }

  // The symbols that the compiled code exports. The module must have facts.
  const std::unordered_set<std::string_view>& compiled_exports() {
    if (compiled_exports_.empty()) {
      for (const auto* name : Items(module_.facts()->exports()))
        compiled_exports_.insert(TextOf(name));
    }
    return compiled_exports_;
  }
  std::span<const uint32_t> compiled_export_hashes();  // Sorted.

  // Finding a name means a search of every symbol, and reports ask for the same few again and
  // again.
  const std::string& function_name(FunctionIndex function) {
    if (!function_names_.contains(function)) function_names_.emplace(function, FindName(function));
    return function_names_.at(function);
  }

  // Has the lines of at least these addresses. Opening the debug information takes most of the
  // time, so pass all of a stack's addresses at once.
  const SourceLines& source_lines(const std::set<LinkAddress>& addresses);

 private:
  // The result is computed once, by whichever thread first waits for it.
  template <typename T>
  struct Lazy {
    std::shared_future<T> result;
    bool is_handed_out = false;
  };

  template <typename T, typename Analyse>
  const T& Get(Lazy<T>& lazy, Analyse analyse, bool is_always_slow = false) {
    if (!lazy.result.valid()) lazy.result = std::async(std::launch::deferred, analyse);
    if (!Deferral::is_on() || !(is_always_slow || is_large()) ||
        lazy.result.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      return lazy.result.get();
    }
    if (std::exchange(lazy.is_handed_out, true)) throw Deferred{};
    throw Deferred{[module = module_.shared_from_this(), result = lazy.result] { result.wait(); }};
  }

  std::string FindName(FunctionIndex function);

  const Module& module_;
  std::map<FunctionIndex, std::string> function_names_;
  std::optional<std::vector<FunctionSymbol>> symbols_;
  std::unordered_set<std::string_view> compiled_exports_;
  std::vector<uint32_t> compiled_export_hashes_;
  SourceLines source_lines_;
  std::map<std::set<LinkAddress>, Lazy<SourceLines>> pending_lines_;
  Lazy<std::vector<code::Arrival>> arrivals_;
  Lazy<analysis::StackMoves> stack_moves_;
  Lazy<std::vector<LinkAddress>> handed_;
  std::map<analysis::Allocators, Lazy<analysis::PointerStores>> pointer_stores_;
  Lazy<std::vector<std::string_view>> writing_imports_;
};

}  // namespace bastion
