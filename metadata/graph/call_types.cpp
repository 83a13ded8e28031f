#include "metadata/graph/call_types.h"

#include <vector>

namespace bastion::graph {
namespace {

std::vector<bool> FindDirectCallees(const Linkage& linkage, const Reachability& reachability) {
  std::vector<bool> callees(linkage.node_count());
  for (Node node = 0; node < linkage.node_count(); ++node) {
    if (reachability.ReachOf(node) != Reach::kReachable) continue;
    const Member& member = linkage.MemberOf(node);
    const FunctionIndex function = member.FunctionOf(node);
    for (const auto transfers :
         {member.code().CallsOf(function), member.code().JumpsOf(function)}) {
      for (const code::Transfer& transfer : transfers) {
        linkage.ForEachCallee(member, transfer.target(), [&](Node to) { callees[to] = true; });
      }
    }
  }
  return callees;
}

}  // namespace

CallTypes FindCallTypes(const Linkage& linkage, const Reachability& reachability,
                        const Edges& edges) {
  const std::vector<bool> called_directly = FindDirectCallees(linkage, reachability);
  CallTypes types;
  for (Node node = 0; node < linkage.node_count(); ++node) {
    const Member& member = linkage.MemberOf(node);
    if (reachability.ReachOf(node) != Reach::kReachable || member.arrival == Arrival::kDeparted)
      continue;
    // Any other function that names a call makes it directly, however it was entered itself.
    const bool is_held = member.is_system() && edges.IsHeldOutsideSystem(node);
    for (const uint32_t number : member.code().SyscallNumbersOf(member.FunctionOf(node))) {
      if (!member.MayMake(number)) continue;
      if (is_held) types.indirect.set(number);
      if (!is_held || called_directly[node]) types.direct.set(number);
    }
  }
  types.direct |= reachability.syscalls() & ~types.indirect;
  return types;
}

}  // namespace bastion::graph
