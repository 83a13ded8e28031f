#include "metadata/graph/linkage.h"

#include <algorithm>
#include <utility>

#include "metadata/base/sorted.h"

namespace bastion::graph {
namespace {

uint64_t BitOfMember(size_t index) { return uint64_t{1} << (index % 64); }

}  // namespace

Linkage::Linkage(std::vector<Member> members) : members_(std::move(members)) {
  size_t exports = 1;
  for (const Member& member : members_) exports += member.module->outline().exported.size();
  exporters_.resize(exports);
  for (Member& member : members_) {
    for (const uint32_t hash : member.module->outline().exported)
      exporters_[BucketOf(hash, exports)] |= BitOfMember(bindings_.size());
    member.first_node = node_count_;
    node_count_ += member.module->function_count();
    bindings_.emplace_back();
  }
}

const Member* Linkage::Find(const Module* module) const {
  for (const Member& member : members_) {
    if (member.module.get() == module) return &member;
  }
  return nullptr;
}

const Member& Linkage::MemberOf(Node node) const {
  return std::ranges::upper_bound(members_, node, {}, &Member::first_node)[-1];
}

Callees Linkage::Lookup(std::string_view name, uint32_t hash, uint32_t version) const {
  Callees callees;
  const uint64_t exporters = exporters_[BucketOf(hash, exporters_.size())];
  for (const Member& member : members_) {
    if ((exporters & BitOfMember(&member - members_.data())) == 0) continue;
    for (const code::Export& symbol : member.module->ExportsHashed(hash)) {
      const bool fits = version == 0 || symbol.version() == 0 || symbol.version() == version;
      if (!fits || member.code().Text(symbol.name()) != name) continue;
      callees.is_open |=
          ForEachCallee(member, symbol.target(), [&](Node node) { callees.nodes.push_back(node); });
    }
  }
  return callees;
}

std::vector<Node> Linkage::ExportsOf(const Member& member) const {
  std::vector<Node> nodes;
  for (const code::Export& symbol : member.code().exports()) {
    ForEachCallee(member, symbol.target(), [&](Node node) { nodes.push_back(node); });
  }
  return nodes;
}

const Callees& Linkage::Bind(const Member& member, uint32_t import) const {
  auto& of_member = bindings_[&member - members_.data()];
  of_member.resize(member.code().imports().size());
  std::optional<Callees>& binding = of_member[import];
  if (!binding) {
    const code::Import& symbol = member.code().imports()[import];
    binding = Lookup(member.code().Text(symbol.name()), symbol.name().hash(), symbol.version());
  }
  return *binding;
}

// A resolver returns an address that it, or a helper of its own, computes.
const Callees& Linkage::ResultsOf(const Member& member, FunctionIndex resolver) const {
  const auto [entry, is_new] = results_.try_emplace(member.NodeOf(resolver));
  Callees& results = entry->second;
  if (!is_new) return results;
  results.is_open = !member.is_system();

  const auto add_local = [&](std::vector<Node>& nodes, const code::Target& target) {
    if (target.kind() == code::TargetKind::Function) nodes.push_back(member.NodeOf(target.index()));
  };
  const CodeMap& code = member.code();
  std::vector<Node> choosers{member.NodeOf(resolver)};
  for (const code::Transfer& call : code.CallsOf(resolver)) add_local(choosers, call.target());
  for (const code::Transfer& jump : code.JumpsOf(resolver)) add_local(choosers, jump.target());
  for (const Node chooser : choosers) {
    for (const code::Target& take : code.TakesOf(member.FunctionOf(chooser))) {
      add_local(results.nodes, take);
    }
  }
  // glibc's `time` and `gettimeofday` resolve to the vDSO's functions of the same names.
  for (const Member& vdso : members_) {
    if (!vdso.is_vdso()) continue;
    for (const code::Export& offered : vdso.code().exports()) {
      for (const code::Export& own : code.ExportsHashed(offered.name().hash())) {
        const bool is_chosen_here =
            own.target().kind() == code::TargetKind::Resolved && own.target().index() == resolver;
        if (is_chosen_here && offered.target().kind() == code::TargetKind::Function) {
          results.nodes.push_back(vdso.NodeOf(offered.target().index()));
        }
      }
    }
  }
  SortUnique(results.nodes);
  return results;
}

}  // namespace bastion::graph
