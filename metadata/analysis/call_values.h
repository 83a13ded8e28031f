// What the code passes to the kernel and to dlsym.
//
// Where a function passes on one of its own parameters it is a wrapper, and its callers are
// examined in turn.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "metadata/analysis/value_flow.h"

namespace bastion::analysis {

struct CallValues {
  // Both by the address after the instruction. A syscall has its number, then its arguments.
  std::map<LinkAddress, std::vector<Value>> syscalls;
  std::map<LinkAddress, std::vector<Value>> wrapper_calls;

  // These start with the index of a function.
  std::set<std::pair<uint32_t, uint32_t>> syscall_uses;
  std::set<std::pair<uint32_t, std::string_view>> lookups;
  std::set<std::pair<uint32_t, code::FunctionFlag>> flags;
};

CallValues FindCallValues(const Binary& binary, const Disassembly& disassembly,
                          const References& references, const ValueFlow& flow);

}  // namespace bastion::analysis
