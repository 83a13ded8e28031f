// PointsTo: in a large program, a pointer with too many places to list points at a summary of them.
//
// Nothing that is read through a summary has a twin, and nothing that is written through one is
// tracked. The program's own structs are the exception: their fields are found by name, and a write
// that does not name them is one of Slice::blind_writes.
#include "compiler-pass/arguments/points_to.h"

namespace bastion {
namespace {

constexpr size_t kMostPlaces = 32;
constexpr const char* kReason = "it is in memory that too many pointers may reach";

}  // namespace

bool PointsTo::IsOwnStruct(PlaceId at) {
  const Object& object = memory_.ObjectAt(at);
  return memory_.place(at).kind != Place::kLeaf && object.type != nullptr &&
         !structs_.IsSystem(object.type);
}

void PointsTo::KeepSetsSmall() {
  const auto is_exact = [this](PlaceId at) {
    return memory_.ObjectAt(at).kind == Object::kFunction;
  };
  // One node for what all summaries hold, or each summary would bring nodes that need another.
  const NodeId held = graph_.NewNode();
  const auto make_summary = [this, held] {
    const ObjectId id = memory_.NewFlatObject(Object::kSummary, nullptr);
    memory_.MakeForeign(id, held, held);
    memory_.object(id).doubt = {Doubt::kLibraryOutput, kReason};
    return memory_.object(id).start;
  };
  const auto absorb = [this](PlaceId summary, PlaceId member) {
    if (IsOwnStruct(member)) return;
    Object& whole = memory_.ObjectAt(summary);
    whole.members.push_back(member);
    memory_.Read(member, sizeof(void*), whole.all_out);
  };
  graph_.Widen({kMostPlaces, is_exact, make_summary, absorb});
}

bool PointsTo::SettleSummaries() {
  if (!memory_.by_field()) return false;
  const size_t before = written_blindly_.size();
  PlaceSet written;
  for (const Write& write : writes_) {
    if (!Frees(write)) written |= graph_.Places(write.address);
  }
  for (const NodeId address : doubted_addresses_) written |= graph_.Places(address);
  for (const PlaceId at : escaped_) written.set(at);

  llvm::SetVector<PlaceId> reached;
  for (const PlaceId at : written) {
    if (memory_.ObjectAt(at).kind == Object::kSummary) reached.insert(at);
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    const PlaceId at = reached[i];
    const Object& object = memory_.ObjectAt(at);
    reached.insert(object.members.begin(), object.members.end());
    if (object.read_only || object.kind == Object::kForeign || !written_blindly_.insert(at).second)
      continue;
    memory_.Write(at, sizeof(void*), memory_.ObjectAt(reached.front()).all_in);
    Span span;
    memory_.AddToSpan(at, memory_.place(at).kind == Place::kLeaf ? Size(1) : std::nullopt, span);
    // The doubt is about the block's bytes, and not about the structs that it holds.
    if (object.type == nullptr)
      span = {.cells = llvm::SmallSetVector<CellId, 4>(object.cells.begin(), object.cells.end())};
    memory_.RaiseDoubt(span, {Doubt::kLibraryOutput, kReason});
  }
  return written_blindly_.size() != before;
}

}  // namespace bastion
