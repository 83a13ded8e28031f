// Which syscall instruction can make which call.
#pragma once

#include <vector>

#include "metadata/graph/reachability.h"

namespace bastion::graph {

// See ProgramGraph::syscall_sites.
std::vector<SyscallSite> FindSyscallSites(const Linkage& linkage, const Reachability& reachability);

}  // namespace bastion::graph
