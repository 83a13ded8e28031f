// What the analysis decides, for the instrumentation to carry out. Selectors and classes are those
// of runtime-lib/bastion_runtime.h.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "compiler-pass/analysis/writes.h"
#include "generated/source_facts_generated.h"

namespace bastion {

struct WrapperCall {
  llvm::CallBase* call;
  std::unique_ptr<facts::BindingT> binding;
  std::set<unsigned> bound;  // The parameters whose values the monitor is told.
};

// Where memory begins, and with it its entries.
struct Allocation {
  struct Part {
    uint64_t offset;
    Size size;            // None for all the rest.
    uint64_t stride = 0;  // It is repeated this far apart,
    Size count = 1;       // so many times, or to the end.
    uint8_t shadow_class;
  };
  const Cell* cell;
  std::vector<Part> parts;  // With none, a local is only erased at its end.
  uint64_t largest = 0;     // If not 0, a larger block gets no entries.
};

// A comparison of memory with its entries: after a load, or else before the instruction.
struct Check {
  llvm::Instruction* at;
  llvm::Value* address;
  uint64_t selector;
  const LibraryCall* library = nullptr;
  std::optional<Extent> extent;  // With none, before a call, it is of the run at the address.
  bool is_copied = false;        // The extent is that of a copy, and no limit on a string.
};

// What a write does to entries.
struct Update {
  const Write* write;
  uint64_t selector = 0;
  uint64_t source_selector = 0;  // For a copy that carries damage along.
  uint8_t makes = 0;             // The class of the entries that it makes, if it does.
  uint64_t bound = 0;            // If not 0, it counts only within so many bytes of what it names.
  bool checks_first = false;
  bool moves_stack = false;
  bool is_sensitive = false;  // It is made by a call of a wrapper.
};

// A function that cuts blocks from a pool. A block that may have been used before is erased first.
struct Pool {
  llvm::Function* function;
  unsigned size_parameter;
  bool always_reuses;
};

struct Plan {
  std::vector<WrapperCall> wrapper_calls;
  llvm::SetVector<llvm::Function*> needs_bound_callers;
  llvm::DenseSet<const llvm::CallBase*> hands_down;  // Those of their calls that are on a slice.

  std::vector<Allocation> allocations;
  llvm::StringMap<uint8_t> records;  // The classes of those that are tracked.
  // Addresses of arrays in structs whose allocation is unknown, which get entries when they are
  // passed on.
  std::vector<std::tuple<llvm::Instruction*, uint64_t, uint8_t>> passed_arrays;
  std::vector<Check> checks;
  // Values that are kept in tracked memory across calls: their uses, and the class.
  llvm::MapVector<llvm::Value*, std::pair<std::vector<llvm::Use*>, uint8_t>> kept;
  std::vector<Update> updates;
  // The writes that are tested against the filter once the code has been optimised.
  llvm::DenseSet<const llvm::Instruction*> barriers;
  // Pointers that a library gets to see, by a store or a return. Their buffers are given up.
  std::vector<llvm::Use*> lent_pointers;
  std::vector<Pool> pools;
  // Once one of these has run, every pool may hand out memory again.
  llvm::SetVector<llvm::Instruction*> pool_resets;
  std::vector<llvm::CallBase*> foreign_blocks;  // A library allocates them, and may fill them.
  std::vector<llvm::GlobalVariable*> shown_to_host;

  bool keeps_entries = false;
  bool has_escaped_entries = false;
  bool has_stack_entries = false;
  bool copies_stacks = false;  // It may, as some coroutines do.
};

}  // namespace bastion
