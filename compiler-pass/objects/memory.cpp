#include "compiler-pass/objects/memory.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr unsigned kWholeStruct = 1U << 30U;  // In place of a field's index.

}  // namespace

PlaceId Memory::NewPlace(const Place& place) {
  places_.push_back(place);
  return places_.size() - 1;
}

CellId Memory::NewCell(ObjectId object, Struct owner, unsigned field) {
  Object& whole = objects_[object];
  const NodeId contents = whole.flat ? whole.all_in : graph_.NewNode();
  cells_.push_back({object, owner, field, contents});
  whole.cells.push_back(cells_.size() - 1);
  graph_.Connect(whole.all_in, contents);
  graph_.Connect(contents, whole.all_out);
  return cells_.size() - 1;
}

ObjectId Memory::NewFlatObject(Object::Kind kind, Value* site) {
  const ObjectId id = objects_.size();
  Object& object = objects_.emplace_back(Object{.kind = kind, .site = site, .flat = true});
  object.all_in = object.all_out = graph_.NewNode();
  object.start = object.inside = NewPlace({Place::kStart, id});
  NewCell(id, nullptr, 0);
  return id;
}

ObjectId Memory::NewObject(Object::Kind kind, Value* site, Type* type) {
  Struct declared = type == nullptr ? nullptr : structs_.Of(type);
  const bool is_unnamed = type != nullptr && type->isStructTy() && !structs_.IsUnion(type);
  if (type != nullptr && declared == nullptr && !is_unnamed) return NewFlatObject(kind, site);
  const ObjectId id = NewStructuredObject({kind, site, declared});
  if (declared != nullptr) AddView(id, declared);
  objects_[id].start =
      declared == nullptr ? NewPlace({Place::kStart, id}) : StructPlace(id, declared);
  return id;
}

ObjectId Memory::NewStructuredObject(const Object& object) {
  const ObjectId id = objects_.size();
  Object& added = objects_.emplace_back(object);
  added.all_in = graph_.NewNode();
  added.all_out = graph_.NewNode();
  NewCell(id, nullptr, 0);
  added.inside = NewPlace({Place::kInside, id});
  return id;
}

void Memory::AddView(ObjectId object, Struct type) {
  Object& whole = objects_[object];
  if (whole.parts.contains(type)) return;
  whole.views.push_back(type);
  whole.parts.insert(structs_.Parts(type).begin(), structs_.Parts(type).end());
  // A copy, since a watcher may add more.
  for (const auto& watcher : std::vector(whole.view_watchers)) watcher(type);
}

void Memory::WatchViews(ObjectId object, const std::function<void(Struct)>& watcher) {
  Object& whole = objects_[object];
  whole.view_watchers.push_back(watcher);
  for (Struct view : std::vector(whole.views)) watcher(view);
}

PlaceId Memory::StructPlace(ObjectId object, Struct type) {
  const auto [entry, added] = typed_places_.try_emplace({object, type, kWholeStruct});
  if (!added) return entry->second;
  const PlaceId id = entry->second = NewPlace({Place::kStruct, object, type});
  AddView(object, type);
  return id;
}

PlaceId Memory::LeafPlace(ObjectId object, Struct owner, unsigned field) {
  const auto [entry, added] = typed_places_.try_emplace({object, owner, field});
  if (added) {
    entry->second = NewPlace({Place::kLeaf, object, owner, field, NewCell(object, owner, field)});
  }
  return entry->second;
}

CellId Memory::CellOf(ObjectId object, Struct owner, unsigned field) {
  return places_[LeafPlace(object, owner, field)].cell;
}

PlaceId Memory::Field(PlaceId base, unsigned field) {
  const Place& at = places_[base];
  if (at.kind != Place::kStruct) return base;
  Struct inner = structs_.Of(at.type->getElementType(field));
  return inner != nullptr ? StructPlace(at.object, inner) : LeafPlace(at.object, at.type, field);
}

// An array of no length, other than the last field, marks where a run of fields begins.
bool Memory::IsMarker(const Place& leaf) const {
  return structs_.SizeOf(leaf.type->getElementType(leaf.field)) == 0 &&
         leaf.field + 1 < leaf.type->getNumElements();
}

PlaceId Memory::Shift(PlaceId base, std::optional<int64_t> offset) {
  if (offset == 0) return base;
  const Place& at = places_[base];
  if (at.kind == Place::kLeaf) {
    Type* type = at.type->getElementType(at.field);
    // A step back to the start of the struct is container_of.
    const auto from_start = static_cast<int64_t>(structs_.OffsetOf(at.type, at.field));
    const bool leaves = offset && *offset <= -std::max<int64_t>(from_start, sizeof(int));
    if (type->isAggregateType() && !leaves && !IsMarker(at)) return base;
  } else if (at.kind == Place::kStruct && offset > 0) {
    if (Struct part = structs_.PartAt(at.type, *offset)) return StructPlace(at.object, part);
  }
  return objects_[at.object].inside;
}

void Memory::AddToSpan(PlaceId at, Size size, Span& span) {
  const Place& place = places_[at];
  const Object& object = objects_[place.object];
  Struct type = place.type;
  if (place.kind == Place::kLeaf) {
    Type* field = type->getElementType(place.field);
    const bool is_open_ended = field->isArrayTy() && place.field + 1 == type->getNumElements();
    const bool fits = size ? *size <= structs_.SizeOf(field) : field->isAggregateType();
    if ((fits || is_open_ended) && !object.collapsed && !IsMarker(place)) {
      span.cells.insert(place.cell);
      return;
    }
  } else if (type != nullptr && size && *size <= structs_.SizeOf(type) && !object.collapsed) {
    for (const Leaf& leaf : structs_.Leaves(type)) {
      if (leaf.begin < *size) span.cells.insert(CellOf(place.object, leaf.owner, leaf.field));
    }
    return;
  }
  span.objects.insert(place.object);
}

void Memory::Read(PlaceId at, Size size, NodeId into) {
  Span span;
  AddToSpan(at, size, span);
  for (const CellId id : span.cells) graph_.Connect(cells_[id].contents, into);
  for (const ObjectId id : span.objects) graph_.Connect(objects_[id].all_out, into);
}

void Memory::Write(PlaceId at, Size size, NodeId from) {
  Span span;
  AddToSpan(at, size, span);
  for (const CellId id : span.cells) graph_.Connect(from, cells_[id].contents);
  for (const ObjectId id : span.objects) graph_.Connect(from, objects_[id].all_in);
}

void Memory::Overlap(CellId one, CellId other) {
  if (one == other || is_contained(cells_[one].overlaps, other)) return;
  cells_[one].overlaps.push_back(other);
  cells_[other].overlaps.push_back(one);
  graph_.Connect(cells_[one].contents, cells_[other].contents);
  graph_.Connect(cells_[other].contents, cells_[one].contents);
}

void Memory::OverlapFields(ObjectId object, Struct one, Struct other) {
  for (const Leaf& first : structs_.Leaves(one)) {
    for (const Leaf& second : structs_.Leaves(other)) {
      if (first.begin >= second.end || second.begin >= first.end) continue;
      Overlap(CellOf(object, first.owner, first.field), CellOf(object, second.owner, second.field));
    }
  }
}

void Memory::Collapse(ObjectId object) {
  objects_[object].collapsed = true;
  graph_.Connect(objects_[object].all_out, objects_[object].all_in);
}

void Memory::RaiseDoubt(const Span& span, const Doubt& doubt) {
  for (const CellId id : span.cells) cells_[id].doubt.Raise(doubt);
  for (const ObjectId id : span.objects) objects_[id].doubt.Raise(doubt);
}

const Doubt& Memory::DoubtOf(CellId id) {
  static const Doubt none;
  const Object& object = objects_[cells_[id].object];
  if (object.read_only) return none;
  const Doubt* worst = &object.doubt;
  SmallSetVector<CellId, 4> related;
  related.insert(id);
  for (size_t i = 0; i < related.size(); ++i) {
    const Cell& cell = cells_[related[i]];
    if (cell.doubt.kind > worst->kind) worst = &cell.doubt;
    related.insert(cell.overlaps.begin(), cell.overlaps.end());
  }
  return *worst;
}

}  // namespace bastion
