#include "compiler-pass/arguments/views.h"

namespace bastion {
namespace {

using namespace llvm;

// A pointer with no more objects than this to point at is taken to mean each of them.
constexpr size_t kFewChoices = 4;

// Whether one struct is the start of the other, as a header that several have in common is.
bool SharePrefix(Struct one, Struct other) {
  return all_of(zip(one->elements(), other->elements()),
                [](const auto& pair) { return std::get<0>(pair) == std::get<1>(pair); });
}

class FieldViews final : public Views {
 public:
  FieldViews(Memory& memory, FlowGraph& graph)
      : memory_(memory), structs_(memory.structs()), graph_(graph) {}

  NodeId View(NodeId base, Struct type) override {
    uses_.insert({base, type});
    const auto [entry, added] = results_.try_emplace(type);
    if (added) {
      entry->second = graph_.NewNode();
      graph_.Add(entry->second, memory_.StructPlace(memory_.TypeObject(type), type));
    }
    return entry->second;
  }

  // A struct's fields are the same cells on both sides, so only other memory needs carrying.
  void Copy(NodeId to, NodeId from, Size size) override {
    const NodeId between = graph_.NewNode();
    graph_.Watch(from, [this, between, size](PlaceId at) {
      if (memory_.place(at).kind != Place::kStruct) memory_.Read(at, size, between);
    });
    graph_.Watch(to, [this, between, size](PlaceId at) {
      const Object& object = memory_.ObjectAt(at);
      const bool is_leaf = memory_.place(at).kind == Place::kLeaf;
      // Of a text or an array of varying size, only a block of the program's holds pointers.
      const bool holds_pointers = size || (object.kind == Object::kHeap && !object.flat);
      if (holds_pointers && !object.read_only && (is_leaf || object.type == nullptr)) {
        memory_.Write(at, size, between);
      }
    });
  }

  // Finds which structs each block and buffer holds, so that a write to all of it is a write to
  // those.
  bool Settle() override {
    const size_t before = settled_.size();
    for (const auto& [base, type] : uses_) {
      const bool has_few = CountObjects(base) <= kFewChoices;
      for (const PlaceId at : PlaceSet(graph_.Places(base))) {
        if (IsMeant(at, type, has_few) && settled_.insert({at, type}).second) Overlay(at, type);
      }
    }
    return settled_.size() != before;
  }

 private:
  size_t CountObjects(NodeId node) {
    SmallDenseSet<ObjectId> objects;
    for (const PlaceId at : graph_.Places(node)) {
      if (objects.size() > kFewChoices) break;
      if (memory_.ObjectAt(at).kind == Object::kSummary) return SIZE_MAX;
      objects.insert(memory_.place(at).object);
    }
    return objects.size();
  }

  bool IsMeant(PlaceId at, Struct type, bool has_few) {
    const Place& place = memory_.place(at);
    const Object& object = memory_.object(place.object);
    if (object.kind == Object::kFunction || object.read_only) return false;
    // Libraries fill their own structs without naming a field, so those must never be missed.
    const bool is_block = object.kind == Object::kHeap && object.site != nullptr;
    if (object.kind == Object::kSummary || (is_block && !has_few)) return structs_.IsSystem(type);
    if (object.kind == Object::kForeign)
      return !object.is_opaque || (has_few && structs_.IsSystem(type));
    if (place.kind == Place::kStruct) {
      const bool is_nested =
          structs_.StartsWith(place.type, type) || structs_.StartsWith(type, place.type);
      return !is_nested &&
             (structs_.AreCast(place.type, type) || (has_few && SharePrefix(place.type, type)));
    }
    if (place.kind == Place::kLeaf) {
      Type* field = place.type->getElementType(place.field);
      return field->isAggregateType() && (has_few || structs_.IsSystem(type));
    }
    return object.type == nullptr && has_few;
  }

  void Overlay(PlaceId at, Struct type) {
    const Place& place = memory_.place(at);
    if (place.kind == Place::kStruct) {
      memory_.OverlapFields(place.object, place.type, type);
    } else if (place.kind == Place::kLeaf) {
      for (const Leaf& leaf : structs_.Leaves(type)) {
        memory_.Overlap(place.cell, memory_.CellOf(place.object, leaf.owner, leaf.field));
      }
    } else {
      for (Struct other : memory_.object(place.object).views) {
        if (other != type && (structs_.AreCast(other, type) || SharePrefix(other, type))) {
          memory_.OverlapFields(place.object, other, type);
        }
      }
      memory_.AddView(place.object, type);
    }
  }

  Memory& memory_;
  Structs& structs_;
  FlowGraph& graph_;
  SetVector<std::pair<NodeId, Struct>> uses_;
  DenseMap<Struct, NodeId> results_;
  DenseSet<std::pair<PlaceId, Struct>> settled_;
};

}  // namespace

std::unique_ptr<Views> MakeFieldViews(Memory& memory, FlowGraph& graph) {
  return std::make_unique<FieldViews>(memory, graph);
}

}  // namespace bastion
