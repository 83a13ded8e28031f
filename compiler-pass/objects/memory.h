// The abstract memory: objects, the places in them that a pointer can be at, and the cells that
// hold values. An object is a variable or an allocation site; a cell is one field of one object.
#pragma once

#include <llvm/ADT/SetVector.h>

#include <deque>
#include <optional>
#include <string>

#include "compiler-pass/arguments/flow_graph.h"
#include "compiler-pass/arguments/structs.h"
#include "compiler-pass/arguments/values.h"

namespace bastion {

using ObjectId = uint32_t;
using CellId = uint32_t;

// Why memory cannot have a shadow copy.
struct Doubt {
  enum Kind : uint8_t {
    kNone,
    kLibraryOutput,  // A library may write it; a value that is read from it begins there.
    kUnseenWriter,
  };
  Kind kind = kNone;
  std::string reason;
  const llvm::Value* where = nullptr;

  void Raise(const Doubt& other) {
    if (other.kind > kind) *this = other;
  }
};

struct Object {
  enum Kind : uint8_t { kVariable, kHeap, kFunction, kForeign };
  Kind kind;
  llvm::Value* site;       // Null for memory that is not the program's.
  Struct type = nullptr;   // The declared one, if it is a struct or an array of them.
  bool flat = false;       // It has no fields: one cell, one place.
  bool is_opaque = false;  // A library's, and of none of the program's types.
  bool collapsed = false;  // Its fields overlap in unknown ways, so any access touches all.
  bool read_only = false;
  Doubt doubt;

  PlaceId start = 0;
  PlaceId inside = 0;
  NodeId all_in = 0;             // Flows into every cell.
  NodeId all_out = 0;            // Every cell flows into it.
  std::vector<CellId> cells;     // The first is for the bytes of no known field.
  std::vector<Struct> views;     // The outermost structs that it is used as.
  llvm::DenseSet<Struct> parts;  // Those, and all inside them.
  std::vector<std::function<void(Struct)>> view_watchers;
};

struct Place {
  enum Kind : uint8_t { kStart, kInside, kStruct, kLeaf };
  Kind kind;
  ObjectId object;
  Struct type = nullptr;  // The struct that starts here, or that owns the leaf.
  unsigned field = 0;
  CellId cell = 0;  // For a leaf.
};

struct Cell {
  ObjectId object;
  Struct owner;  // Null for an object's first cell.
  unsigned field;
  NodeId contents;  // The pointers that it may hold.
  std::vector<CellId> overlaps;
  Doubt doubt;
};

// What an access may touch.
struct Span {
  llvm::SmallSetVector<CellId, 4> cells;
  llvm::SmallSetVector<ObjectId, 2> objects;  // Touched all over.
};

class Memory {
 public:
  Memory(Structs& structs, FlowGraph& graph) : structs_(structs), graph_(graph) {}

  // `type` is the declared one, or null for memory whose type only its uses show.
  ObjectId NewObject(Object::Kind kind, llvm::Value* site, llvm::Type* type);
  ObjectId NewFlatObject(Object::Kind kind, llvm::Value* site);

  // What is written to this flat object flows to `written`, and what is read comes from `read`.
  void MakeForeign(ObjectId id, NodeId written, NodeId read) {
    objects_[id].all_in = written;
    objects_[id].all_out = read;
  }

  Object& object(ObjectId id) { return objects_[id]; }
  const Place& place(PlaceId id) const { return places_[id]; }
  Cell& cell(CellId id) { return cells_[id]; }
  Object& ObjectAt(PlaceId id) { return objects_[places_[id].object]; }
  size_t object_count() const { return objects_.size(); }
  Structs& structs() { return structs_; }

  PlaceId StructPlace(ObjectId object, Struct type);
  PlaceId LeafPlace(ObjectId object, Struct owner, unsigned field);
  CellId CellOf(ObjectId object, Struct owner, unsigned field);
  void AddView(ObjectId object, Struct type);
  void WatchViews(ObjectId object, const std::function<void(Struct)>& watcher);

  // Where a field of the struct at `base` is. A place that structs are laid over stays as it is.
  PlaceId Field(PlaceId base, unsigned field);
  // Where pointer arithmetic leads. It stays within an array field, which is how an overflow of one
  // is told from a write to its neighbour.
  PlaceId Shift(PlaceId base, std::optional<int64_t> offset);

  void AddToSpan(PlaceId at, Size size, Span& span);
  void Read(PlaceId at, Size size, NodeId into);
  void Write(PlaceId at, Size size, NodeId from);

  void Overlap(CellId one, CellId other);
  void OverlapFields(ObjectId object, Struct one, Struct other);  // Both start at one address.
  void Collapse(ObjectId object);
  void RaiseDoubt(const Span& span, const Doubt& doubt);
  // The greatest doubt about a cell, its object and the cells that it overlaps.
  const Doubt& DoubtOf(CellId id);

 private:
  bool IsMarker(const Place& leaf) const;
  ObjectId NewStructuredObject(const Object& object);
  PlaceId NewPlace(const Place& place);
  CellId NewCell(ObjectId object, Struct owner, unsigned field);

  Structs& structs_;
  FlowGraph& graph_;
  std::deque<Object> objects_;
  std::deque<Place> places_;
  std::deque<Cell> cells_;
  llvm::DenseMap<std::tuple<ObjectId, Struct, unsigned>, PlaceId> typed_places_;
};

}  // namespace bastion
