#include "compiler-pass/objects/views.h"

namespace bastion {

using namespace llvm;

NodeId Views::View(NodeId base, Struct type) {
  const auto [entry, added] = results_.try_emplace({base, type});
  if (!added) return entry->second;
  const NodeId result = entry->second = graph_.NewNode();
  graph_.Watch(base, [this, result, type](PlaceId at) { Consider(result, at, type); });
  return result;
}

// The bytes pass through an object of their own, so that sources and targets need not be paired.
void Views::Copy(NodeId to, NodeId from, Size size) {
  const PlaceId between = memory_.object(memory_.NewObject(Object::kHeap, nullptr, nullptr)).start;
  graph_.Watch(from, [this, between, size](PlaceId at) { Transfer(between, at, size); });
  graph_.Watch(to, [this, between, size](PlaceId at) {
    if (!memory_.ObjectAt(at).read_only) Transfer(at, between, size);
  });
}

// A library that was given none of the program's structs hands back one that it made itself.
bool Views::Settle() {
  const size_t before = foreign_.size();
  erase_if(foreign_, [&](const auto& use) {
    const bool has_no_other = graph_.Places(use.first).empty();
    if (has_no_other) graph_.Add(use.first, use.second);
    return has_no_other;
  });
  return foreign_.size() != before;
}

void Views::Consider(NodeId result, PlaceId at, Struct type) {
  const Place& place = memory_.place(at);
  const Object& object = memory_.object(place.object);
  if (object.kind == Object::kFunction) return;
  if (object.is_opaque && !structs_.IsSystem(type)) {
    foreign_.emplace_back(result, at);
  } else if (object.flat || HoldsStruct(place, type)) {
    graph_.Add(result, at);
  } else {
    if (!Fits(place, type)) Overlay(at, type);
    graph_.Add(result, memory_.StructPlace(place.object, type));
  }
}

// Whether the struct lies wholly inside a union or an array.
bool Views::HoldsStruct(const Place& place, Struct type) {
  if (place.kind != Place::kLeaf) return false;
  Type* field = place.type->getElementType(place.field);
  const bool is_last = place.field + 1 == place.type->getNumElements();
  const bool has_room = structs_.SizeOf(type) <= structs_.SizeOf(field);
  if (structs_.IsUnion(field) && has_room) return true;
  return field->isArrayTy() && (has_room || is_last) &&
         !memory_.object(place.object).parts.contains(type);
}

bool Views::Fits(const Place& place, Struct type) {
  const Object& object = memory_.object(place.object);
  const bool is_known = object.parts.contains(type);
  Struct here = place.type;
  if (here == nullptr) return is_known && object.type != nullptr;
  if (place.kind == Place::kLeaf && place.field != 0) return false;
  if (place.kind != Place::kLeaf && structs_.StartsWith(here, type)) return true;
  return structs_.StartsWith(type, here) && (is_known || object.type == nullptr);
}

void Views::Overlay(PlaceId at, Struct type) {
  const Place& place = memory_.place(at);
  const Object& object = memory_.object(place.object);
  if (object.type == nullptr && place.type == nullptr) {
    AddRoot(at, type);
    return;
  }
  const bool is_outermost = place.kind == Place::kStruct && place.type == object.views.front();
  if (is_outermost) {
    // Two structs that are both laid over a third overlap beyond its end too.
    for (Struct other : std::vector(object.views)) memory_.OverlapFields(place.object, other, type);
  } else if (place.kind == Place::kStruct && structs_.SizeOf(type) <= structs_.SizeOf(place.type)) {
    memory_.OverlapFields(place.object, place.type, type);
  } else {
    memory_.Collapse(place.object);
  }
}

// Memory of no declared type is used as a struct, at its start or somewhere inside.
void Views::AddRoot(PlaceId at, Struct type) {
  const ObjectId object = memory_.place(at).object;
  if (!roots_[object].insert({at, type})) return;
  const bool is_start = memory_.place(at).kind == Place::kStart;
  for (const auto& [other_at, other] : roots_[object]) {
    if (structs_.StartsWith(type, other) || structs_.StartsWith(other, type)) continue;
    if (is_start && other_at == at) {
      memory_.OverlapFields(object, type, other);
    } else if (!structs_.Parts(type).contains(other) && !structs_.Parts(other).contains(type)) {
      memory_.Collapse(object);
    }
  }
}

void Views::TransferStruct(PlaceId to, ObjectId from, Struct type, Size size) {
  const Place& target = memory_.place(to);
  const Object& object = memory_.object(target.object);
  const bool is_untyped = target.kind == Place::kStart && object.type == nullptr;
  const bool is_whole = target.kind == Place::kStart || target.kind == Place::kStruct;
  const bool agrees = !object.flat && is_whole && (is_untyped || object.parts.contains(type));
  if (agrees) memory_.AddView(target.object, type);
  if (agrees && is_untyped && object.site != nullptr) AddRoot(to, type);
  for (const Leaf& leaf : structs_.Leaves(type)) {
    const NodeId source = memory_.cell(memory_.CellOf(from, leaf.owner, leaf.field)).contents;
    if (agrees) {
      graph_.Connect(source,
                     memory_.cell(memory_.CellOf(target.object, leaf.owner, leaf.field)).contents);
    } else {
      memory_.Write(to, size, source);
    }
  }
}

void Views::Transfer(PlaceId to, PlaceId from, Size size) {
  const Place& source = memory_.place(from);
  const Object& object = memory_.object(source.object);
  if (object.flat || source.kind == Place::kInside || source.kind == Place::kLeaf) {
    memory_.Read(from, size, memory_.ObjectAt(to).all_in);
  } else if (source.type != nullptr && size && *size <= structs_.SizeOf(source.type)) {
    TransferStruct(to, source.object, source.type, size);
  } else {
    memory_.Write(to, size, memory_.cell(object.cells.front()).contents);
    memory_.WatchViews(source.object, [this, to, id = source.object, size](Struct view) {
      TransferStruct(to, id, view, size);
    });
  }
}

}  // namespace bastion
