#include "metadata/module/plugin_writes.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "metadata/base/error.h"
#include "metadata/module/late_facts.h"

namespace bastion {
namespace {

using analysis::PointerStore;
using analysis::PointerStores;

// A store at a greater displacement is taken to name a struct's field, and no part of a buffer.
constexpr int64_t kLargestBufferDisplacement = 127;

// Whether a store may hit the field, in any element of an array of the structs that hold it.
bool HitsField(PointerStore store, const facts::ExposedMemory& field) {
  for (uint32_t i = 0; i < Items(field.offsets()).size(); ++i) {
    const int64_t stride = field.strides()->Get(i);
    // How far the store's last byte lies after the start of the field.
    int64_t distance = store.displacement + store.size - 1 - field.offsets()->Get(i);
    if (stride != 0) distance = ((distance % stride) + stride) % stride;
    if (distance >= 0 && distance < int64_t{field.size()} + store.size - 1) return true;
  }
  return false;
}

bool MayWriteField(const PointerStores& code, const facts::ExposedMemory& field) {
  const bool is_address_taken = std::ranges::any_of(
      code.added_offsets, [&](int64_t offset) { return HitsField({offset, 1}, field); });
  return std::ranges::any_of(code.stores, [&](PointerStore store) {
    if (HitsField(store, field)) return true;
    // The field may be an array, and the displacement may hold a part of the index, as in a[i - 1].
    if (store.is_indexed && field.size() > store.size) return true;
    // The code may keep the field's address somewhere, and store through that.
    if (is_address_taken && store.displacement >= 0 && store.displacement < field.size())
      return true;
    return store.displacement == 0 && store.size > field.size() &&
           std::ranges::any_of(code.added_offsets, [&](int64_t offset) {
             return HitsField({offset, store.size}, field);
           });
  });
}

bool MayWriteBuffer(const PointerStores& code, const facts::ExposedMemory& buffer) {
  return std::ranges::any_of(code.stores, [&](PointerStore store) {
    // Remote data is never a plugin's argument and holds no pointers, which rules out two kinds
    // of store (source_facts.fbs).
    const bool hits_only_arguments = store.is_through_parameter && !code.calls_indirectly;
    if (buffer.is_remote_data() && (hits_only_arguments || store.is_of_pointer)) return false;
    if (store.size == 1 || store.is_in_buffer) return true;
    return buffer.is_text() ? store.displacement == 0
                            : store.displacement <= kLargestBufferDisplacement;
  });
}

// Answers whether one plugin can reach, and can write, each piece of one host's tracked memory.
class PluginView {
 public:
  PluginView(const Module& host, const Module& plugin)
      : host_(*host.facts()), plugin_(plugin), exports_(host.late().compiled_exports()) {
    for (const uint32_t index : Items(host_.allocators()))
      allocators_.emplace(TextOf(host_.exports()->Get(index)));
    for (const std::string_view name : plugin.SymbolsUsed()) {
      if (exports_.contains(name)) used_exports_.insert(name);
      looks_up_symbols_ |= IsLookupFunction(name) && !IsSystem(plugin.kind());
    }
  }

  bool uses_exports() const { return !used_exports_.empty(); }

  bool Reaches(const facts::ExposedMemory& memory) const {
    const auto& leads = Items(memory.exports());
    return memory.is_passed() || looks_up_symbols_ || NamesVariableOf(memory) ||
           std::any_of(leads.begin(), leads.end(), [&](uint32_t index) { return Uses(index); });
  }

  // Throws Error.
  bool MayWrite(const facts::ExposedMemory& memory) const {
    // An unknown import may write anything. The host's functions are safe, as they update entries.
    const auto is_hosts = [&](std::string_view name) { return exports_.contains(name); };
    if (!std::ranges::all_of(plugin_.late().writing_imports(), is_hosts)) return true;
    // A program holds the library variables that it imports among its own data.
    if (NamesVariableOf(memory) && !plugin_.image().interpreter().empty()) return true;
    const PointerStores& code = plugin_.late().pointer_stores(allocators_);
    if (code.is_unbounded) return true;
    const bool is_buffer = Items(memory.offsets()).size() == 0;
    // A field that is larger than a word is an array.
    const bool may_be_lent = is_buffer ? !memory.is_remote_data() : memory.size() > sizeof(void*);
    if (code.fills_lent_buffer && may_be_lent) return true;
    if (!is_buffer) return MayWriteField(code, memory);
    // A buffer may lie anywhere in its variable, so no displacement rules it out.
    return NamesVariableOf(memory) ? !code.stores.empty() : MayWriteBuffer(code, memory);
  }

 private:
  bool Uses(uint32_t index) const {
    return used_exports_.contains(TextOf(host_.exports()->Get(index)));
  }

  bool NamesVariableOf(const facts::ExposedMemory& memory) const {
    return memory.variable() != 0 && Uses(memory.variable() - 1);
  }

  const facts::SourceFacts& host_;
  const Module& plugin_;
  const std::unordered_set<std::string_view>& exports_;
  std::unordered_set<std::string_view> used_exports_;
  analysis::Allocators allocators_;
  bool looks_up_symbols_ = false;
};

}  // namespace

bool UsesExportsOf(const Module& host, const Module& other) {
  if (&other == &host || host.facts() == nullptr) return false;
  // The hashes settle it for most libraries, whose maps then stay compressed.
  const auto is_exported = [hashes = host.late().compiled_export_hashes()](uint32_t hash) {
    return std::ranges::binary_search(hashes, hash);
  };
  return std::ranges::any_of(other.outline().used, is_exported) &&
         PluginView(host, other).uses_exports();
}

ClassSet ExposedClasses(const Module& host) {
  ClassSet classes;
  if (!LogsDamage(host.facts())) return classes;
  for (const facts::ExposedMemory* memory : Items(host.facts()->exposed()))
    classes.set(memory->shadow_class());
  return classes;
}

ClassSet ClassesLoweredBy(const Module& host, const Module& other, bool is_dlopened) try {
  const bool keeps_entries = LogsDamage(other.facts()) && other.facts()->is_protected_plugin();
  if (&other == &host || keeps_entries || ExposedClasses(host).none()) return {};
  if (!is_dlopened && !UsesExportsOf(host, other)) return {};
  const PluginView plugin(host, other);
  ClassSet classes;
  for (const facts::ExposedMemory* memory : Items(host.facts()->exposed())) {
    if (plugin.Reaches(*memory) && plugin.MayWrite(*memory)) classes.set(memory->shadow_class());
  }
  return classes;
} catch (const Error&) {
  return ExposedClasses(host);
}

}  // namespace bastion
