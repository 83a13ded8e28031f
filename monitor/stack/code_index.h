// What the monitor needs to know about the code addresses of one module that it meets on stacks.
// Each address is looked up once, for all the processes that map the module.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

#include "metadata/graph/program_graph.h"
#include "metadata/module/module.h"
#include "monitor/stack/dead_registers.h"
#include "monitor/stack/unwind_table.h"

namespace bastion::monitor {

// A code address, with what the code map, the policy and the unwind data say about it.
struct Place {
  CodePoint point;
  std::optional<FunctionIndex> function;
  const facts::Function* facts = nullptr;  // Null unless bastion-cc compiled the function.
  const facts::Site* site = nullptr;
  const Wrapper* wrapper = nullptr;  // Null unless the function is a wrapper.
  std::optional<UnwindRule> rule;
  bool has_own_unwind_data = false;  // The rule comes from .eh_frame, not from the code map.
  bool follows_call = false;
  bool follows_syscall = false;
  bool returns_from_signal = false;  // libc's signal trampoline starts here.
  bool ends_signal_return = false;   // The signal trampoline's syscall instruction ends here.
  bool outermost = false;            // The function is meant to be the first frame of a stack.

  const Module& module() const { return *point.module; }
  FunctionRef function_ref() const { return {point.module, *function}; }
  // The arguments of the system call that ends here whose registers are not read again. They are
  // worked out on first use.
  const ArgumentSet& DeadArguments() const;

  mutable std::optional<ArgumentSet> known_dead_arguments;
};

class CodeIndex {
 public:
  explicit CodeIndex(ModulePtr module);

  const ModulePtr& module() const { return module_; }

  // For the address after a call or a syscall instruction.
  const Place& After(LinkAddress address);
  // For an instruction that a signal interrupted.
  const Place& At(LinkAddress address);

 private:
  Place Describe(LinkAddress address, LinkAddress instruction);

  ModulePtr module_;
  UnwindTable unwind_table_;
  std::unordered_map<uint64_t, Place> after_;
  std::unordered_map<uint64_t, Place> at_;
};

using CodePtr = std::shared_ptr<CodeIndex>;

}  // namespace bastion::monitor
