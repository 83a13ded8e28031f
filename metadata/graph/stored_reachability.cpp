// Keeps the result of Reachability in a policy, so that a launch need not walk every library.
//
// The vDSO differs from kernel to kernel, so it is left out, and added at launch. That changes
// nothing for the others: it calls none of them, and any pointer may lead to its exports anyway.
#include <algorithm>

#include "metadata/graph/reachability.h"

namespace bastion::graph {
namespace {

// The program's own fingerprint would cover what is stored.
uint64_t StoredFingerprint(const Member& member) {
  return member.first_node == 0 ? 0 : member.module->outline().fingerprint;
}

bool FitsMember(const format::ReachedModule& stored, const Member& member) {
  const size_t functions = member.module->function_count();
  const auto is_reach = [](uint8_t reach) { return Reach{reach} <= Reach::kReachable; };
  const auto is_function = [&](const auto& typed) { return typed.function() < functions; };
  return stored.reach()->size() == functions && stored.sources()->size() == functions &&
         std::ranges::all_of(BytesIn(stored.reach()), is_reach) &&
         std::ranges::all_of(SpanOf(stored.typed_functions()), is_function);
}

}  // namespace

format::ReachedT Reachability::Store() const {
  format::ReachedT stored;
  stored.rules_version = kReachRulesVersion;
  for (const Member& member : linkage_.members()) {
    auto& module = *stored.modules.emplace_back(std::make_unique<format::ReachedModuleT>());
    module.fingerprint = StoredFingerprint(member);
    module.is_system_helper = system_helpers_.contains(&member);
    for (FunctionIndex function = 0; function < member.module->function_count(); ++function) {
      module.reach.push_back(static_cast<uint8_t>(reach_[member.NodeOf(function)]));
      module.sources.push_back(sources_[member.NodeOf(function)]);
    }
  }
  for (const auto& [type, nodes] : nodes_of_type_) {
    for (const Node node : nodes) {
      const Member& member = linkage_.MemberOf(node);
      stored.modules[&member - linkage_.members().data()]->typed_functions.emplace_back(
          type, member.FunctionOf(node));
    }
  }
  for (int number = 0; number < kSyscallLimit; ++number) {
    if (syscalls_[number]) stored.syscalls.push_back(number);
  }
  stored.open_types.assign(open_types_.begin(), open_types_.end());
  stored.has_open_lookup = has_open_lookup_;
  return stored;
}

// False, with nothing changed, unless the members are exactly those that were stored.
bool Reachability::Restore() {
  const std::span<const Member> members = linkage_.members();
  const Policy* policy = members.front().module->policy();
  const format::Reached* stored = policy != nullptr ? policy->tables().reached() : nullptr;
  if (stored == nullptr || stored->rules_version() != kReachRulesVersion ||
      std::ranges::any_of(members, &Member::is_dlopened) ||
      members.size() - std::ranges::count_if(members, &Member::is_vdso) !=
          stored->modules()->size()) {
    return false;
  }
  std::vector unmatched(stored->modules()->begin(), stored->modules()->end());
  std::vector<std::pair<const Member*, const format::ReachedModule*>> matches;
  for (const Member& member : members) {
    if (member.is_vdso()) continue;
    const auto found = std::ranges::find(unmatched, StoredFingerprint(member),
                                         &format::ReachedModule::fingerprint);
    if (found == unmatched.end() || !FitsMember(**found, member)) return false;
    matches.emplace_back(&member, *found);
    unmatched.erase(found);
  }
  for (const auto& [member, module] : matches) RestoreMember(*member, *module);
  for (const uint16_t number : *stored->syscalls()) {
    if (number < kSyscallLimit) syscalls_.set(number);
  }
  open_types_.insert(stored->open_types()->begin(), stored->open_types()->end());
  has_open_lookup_ = stored->has_open_lookup();
  return true;
}

void Reachability::RestoreMember(const Member& member, const format::ReachedModule& stored) {
  for (FunctionIndex function = 0; function < stored.reach()->size(); ++function) {
    reach_[member.NodeOf(function)] = Reach{stored.reach()->Get(function)};
    sources_[member.NodeOf(function)] = stored.sources()->Get(function);
  }
  for (const format::TypedFunction& typed : SpanOf(stored.typed_functions()))
    nodes_of_type_[typed.type()].push_back(member.NodeOf(typed.function()));
  if (stored.is_system_helper()) system_helpers_.insert(&member);
}

}  // namespace bastion::graph
