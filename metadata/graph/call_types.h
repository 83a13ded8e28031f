// How each reachable system call can be entered.
#pragma once

#include "metadata/graph/edges.h"

namespace bastion::graph {

CallTypes FindCallTypes(const Linkage& linkage, const Reachability& reachability,
                        const Edges& edges);

}  // namespace bastion::graph
