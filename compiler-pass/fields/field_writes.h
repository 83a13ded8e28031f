// Keeps a large program's shadow copies. A tracked cell is written by name. Whatever else may reach
// it, or reach watched memory, looks at run time for entries to keep up to date.
#pragma once

#include "compiler-pass/arguments/twins.h"
#include "compiler-pass/fields/buffers.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {

// What the slice has decided to keep.
struct Kept {
  llvm::Module& module;
  TypedCalls& calls;
  Spots& spots;
  Cells& cells;
  Buffers& buffers;
  const std::map<Holder, uint8_t>& classes;              // Of the cells that are tracked.
  const llvm::DenseSet<const llvm::Instruction*>& left;  // Writes that another slice instruments.
  bool watches_bytes;
  bool is_guest;  // Then any field may be tracked by its host, and any buffer watched.
  bool has_fields = is_guest || llvm::any_of(classes, [](const auto& entry) {
                      return entry.first.owner != nullptr;
                    });
  bool watches_anything = is_guest || !buffers.watched().empty() ||
                          llvm::any_of(llvm::make_second_range(classes), shadow_is_watched);

  // The class of a tracked cell or a watched holder; otherwise none.
  uint8_t ClassOf(const Holder& holder) const;
  // Whether a tracked cell with a class of its own is there, or a watched one.
  bool HasClosedCell(const Spot& spot, Size size) const;
  bool HasWatched(const Spot& spot, Size size) const;
  // Whether every write keeps up whatever is watched where an address points. Elsewhere a mark may
  // be left over from an earlier variable.
  bool IsKeptUp(llvm::Value* address) const;
  bool keeps_anything() const { return is_guest || !classes.empty() || !buffers.watched().empty(); }
  // Whether a holder that is not tracked could still be read as watched memory.
  bool MayBeWatched(const Holder& holder) const;
  // Whether a value of this type may hold a tracked cell, or anything watched.
  bool Matters(llvm::Type* type) const;
  bool Matters(const Spot& spot, Size size) const;
};

void InstrumentFieldWrites(const Kept& kept, Twins& twins, Runtime& runtime);

// The parts of that: stores, the work of libraries, and where tracking and watching begin.
void InstrumentStores(const Kept& kept, Twins& twins, Runtime& runtime);
// Returns the calls of realloc, which are to be replaced last.
using Resizes = std::vector<std::pair<llvm::CallBase*, const Effect*>>;
Resizes InstrumentLibraryCalls(const Kept& kept, Twins& twins, Runtime& runtime);
void InstrumentOrigins(const Kept& kept, Runtime& runtime);

}  // namespace bastion
