// Struct types as the analysis sees them: trees whose leaves are scalars, scalar arrays and unions.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Module.h>

#include <map>
#include <vector>

#include "compiler-pass/annotations.h"

namespace bastion {

using Struct = llvm::StructType*;

// A field is named by its innermost struct, so all instances of it in one object are one.
struct Leaf {
  Struct owner;
  unsigned field;
  uint64_t begin;  // The bytes of the outermost struct that its instances lie in.
  uint64_t end;
};

class Structs {
 public:
  explicit Structs(const llvm::Module& module);

  // The struct that a type is, or is an array of. Null for scalars, unions and unnamed structs.
  // A C++ class and its variant without tail padding are the same struct.
  Struct Of(llvm::Type* type);

  const std::vector<Leaf>& Leaves(Struct type);
  // The struct itself and every one inside it.
  const llvm::DenseSet<Struct>& Parts(Struct type);
  // The outermost struct inside `outer` that starts at `offset`, or null.
  Struct PartAt(Struct outer, uint64_t offset);
  bool StartsWith(Struct outer, Struct inner);

  uint64_t SizeOf(llvm::Type* type) const;
  uint64_t OffsetOf(Struct type, unsigned field) const;
  // Whether a type is a union or an array of them, which any struct may be laid over.
  bool IsUnion(llvm::Type* type) const;
  bool IsSystem(Struct type) const { return system_.contains(type); }
  // The pairs between whose pointers the source casts.
  const std::vector<std::pair<Struct, Struct>>& casts() const { return casts_; }

  struct Note {
    Struct type;
    annotation::StructNote kind;
    uint64_t offset;
    uint64_t hash;
  };
  std::vector<Note> ReadNotes(const llvm::Module& module);

 private:
  const llvm::DataLayout& layout_;
  llvm::DenseSet<llvm::Type*> unions_;
  llvm::DenseSet<Struct> system_;
  std::vector<std::pair<Struct, Struct>> casts_;
  llvm::DenseMap<Struct, Struct> canonical_;
  std::map<std::vector<std::pair<uint64_t, llvm::Type*>>, Struct> by_layout_;
  std::map<Struct, std::vector<Leaf>> leaves_;
  std::map<Struct, llvm::DenseSet<Struct>> parts_;
};

}  // namespace bastion
