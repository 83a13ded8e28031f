// The scalars of a large program: each variable, and each field for all instances of its struct.
// Also every write in the module, and which of them may be meant for which holder.
#pragma once

#include <llvm/ADT/EquivalenceClasses.h>

#include "compiler-pass/fields/bulk_loops.h"
#include "compiler-pass/fields/spots.h"
#include "compiler-pass/fields/typed_calls.h"

namespace bastion {

// A store, or one effect of a library function.
struct FieldWrite {
  llvm::Instruction* at;
  llvm::Value* address;
  Size size;
  const TypedCalls::LibraryCall* call = nullptr;  // Null for a store.
  const Effect* effect = nullptr;

  bool is_copy() const { return effect != nullptr && effect->kind == Effect::kCopy; }
  llvm::Value* source() const { return call->call->getArgOperand(effect->source); }
};

struct FieldCell {
  // It may be written without its name, since its address is passed on. It can then only be
  // watched.
  bool is_open = false;
  // What writes it cannot be listed: its address is kept in memory, or its struct is handled as
  // bytes.
  bool is_loose = false;
  std::string doubt;  // Why it cannot be tracked at all.
  const llvm::Value* where = nullptr;

  struct Access {
    Holder context;
    const FieldWrite* write = nullptr;
    llvm::LoadInst* load = nullptr;
  };
  std::vector<Access> writes;
  std::vector<Access> loads;
  std::vector<Holder> overlaps;  // Fields of other structs that may stand in for it.
};

class Cells {
 public:
  Cells(llvm::Module& module, TypedCalls& calls, Spots& spots);

  const FieldCell& operator[](const Holder& holder) { return cells_[holder]; }
  // The holder itself, and all that overlap it through any others.
  std::vector<Holder> GroupOf(const Holder& holder);
  const std::deque<FieldWrite>& writes() const { return writes_; }
  const std::vector<const FieldWrite*>& WritesBy(const llvm::Instruction& instruction) {
    return by_instruction_[&instruction];
  }
  const BulkStores& bulk_stores() const { return bulk_stores_; }
  // Whether the address of a variable, or of an array in it, is used only on the spot.
  bool IsPrivate(const Holder& holder) {
    return holder.variable != nullptr && !cells_[holder].is_open;
  }
  bool has_host() const { return has_host_; }
  bool IsAddressed(const Holder& holder) const { return addressed_.contains(holder); }

  // Where a slot's value is likely to come from. This only chooses what gets a twin, so it need not
  // be complete.
  struct Sources {
    std::vector<const FieldWrite*> writes;  // Stores and outputs, and copies of other memory.
    std::vector<Slot> copied_from;

    // Most of a long list only share a type with the one that is meant.
    bool is_wide() const { return writes.size() + copied_from.size() > 40; }
  };
  const Sources& SourcesOf(const Slot& slot);
  std::vector<llvm::LoadInst*> LoadsOf(const Slot& slot);

 private:
  // cells.cpp: accesses.
  void AddWrite(const FieldWrite& write);
  void AddInstruction(llvm::Instruction& instruction);
  bool Matches(const Slot& slot, const Holder& context, size_t accesses) const;
  void AddCopiedFrom(const Slot& slot, const FieldWrite& copy, Sources& sources);

  // exposure.cpp: the ways in which a cell is written without its name.
  void ReadNotes();
  void Overlay(Struct one, Struct other);
  void FindEscapes(llvm::Value& address);
  void Expose(const TypedCalls::LibraryCall& call);
  void ExposeArgument(const TypedCalls::LibraryCall& call, unsigned position);
  void ExposeExports();
  void Doubt(const Spot& spot, Size size, const std::string& reason, const llvm::Value* where);
  void Loosen(const Spot& spot, Size size);
  void FindKeptAddress(llvm::Instruction& instruction);
  bool HoldsPointers(Struct type);

  llvm::Module& module_;
  TypedCalls& calls_;
  Spots& spots_;
  std::map<Holder, FieldCell> cells_;
  std::deque<FieldWrite> writes_;
  BulkStores bulk_stores_;
  std::map<const llvm::Instruction*, std::vector<const FieldWrite*>> by_instruction_;
  std::map<uint64_t, std::vector<const FieldWrite*>> unnamed_copies_;  // By size.
  std::map<Slot, Sources> sources_;
  std::set<Holder> addressed_;
  std::vector<Struct> in_headers_;
  bool has_host_ = false;
  const llvm::Value* boundary_ = nullptr;  // Where the program's structs may reach unseen code.
};

}  // namespace bastion
