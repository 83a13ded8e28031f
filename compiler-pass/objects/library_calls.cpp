// PointsTo: calls of library functions that have a model, and of dlsym.
#include <llvm/IR/Constants.h>

#include "compiler-pass/objects/points_to.h"

namespace bastion {
namespace {

using namespace llvm;

Value* OperandOf(CallBase& call, int position) {
  return position == kResult ? &call : call.getArgOperand(position);
}

}  // namespace

NodeId PointsTo::Channel(StringRef name) {
  const auto [entry, added] = channels_.try_emplace(name);
  if (added) entry->second = graph_.NewNode();
  return entry->second;
}

void PointsTo::AddLookup(CallBase& call) {
  const auto [name, is_in_plugin] = NoteLookup(call);
  const bool is_named = !name.empty();
  if (!is_named && is_in_plugin) {
    graph_.Add(NodeOf(&call), memory_.object(plugin_).start);
    return;
  }
  const ObjectId found = memory_.NewFlatObject(Object::kForeign, nullptr);
  looked_up_[found] = name;
  Object& object = memory_.object(found);
  object.doubt = {Doubt::kLibraryOutput, "it is in memory that was found with dlsym", &call};
  graph_.Add(NodeOf(&call), object.start);
  if (is_in_plugin) {
    memory_.MakeForeign(found, graph_.NewNode(), NodeAt(plugin_));
    return;
  }
  memory_.MakeForeign(found, given_away_, library_);
  for (GlobalValue& own : module_.global_values()) {
    if (own.isDeclarationForLinker() || own.hasLocalLinkage()) continue;
    if (!is_named || own.getName() == name) {
      Escape(NodeOf(&own), {Doubt::kUnseenWriter, "it can be found with dlsym", &call});
    }
  }
}

void PointsTo::CallLibrary(CallBase& call, StringRef name, const Function* declaration) {
  Callees& callees = callees_[&call];
  if (!callees.foreign.insert(name.str()).second) return;
  if (IsLookup(name, call)) {
    AddLookup(call);
    return;
  }
  const bool is_own = declaration != nullptr && !declaration->isDeclarationForLinker();
  std::optional<Model> model = is_own ? std::nullopt : ModelOf(name, call);
  if (!model) {
    CallUnknown(call, name, declaration);
    return;
  }
  const Model& kept = models_.emplace_back(std::move(*model));
  // Nothing can be inserted after a call that must stay last.
  const bool is_direct = !IsIndirect(call) && !call.isMustTailCall();
  if (is_direct) callees.model = &kept;
  ApplyModel(call, kept, is_direct);
}

NodeId PointsTo::PointersOf(CallBase& call, const Pointers& pointers) {
  const NodeId node = graph_.NewNode();
  if (pointers.parameter != kNoParameter) {
    const NodeId given = NodeOf(call.getArgOperand(pointers.parameter));
    graph_.Connect(given, node);
    graph_.Connect(Shifted(given, std::nullopt), node);
  }
  if (pointers.kind == Pointers::kNew) {
    graph_.Connect(NodeAt(memory_.NewObject(Object::kHeap, &call, nullptr)), node);
  } else if (pointers.kind == Pointers::kLibrary) {
    graph_.Connect(text_, node);
  } else if (pointers.kind == Pointers::kChannel) {
    graph_.Connect(Channel(pointers.name), node);
  } else if (pointers.kind == Pointers::kRecord) {
    const NodeId record = Channel(pointers.name);
    if (graph_.Places(record).empty()) {
      graph_.Add(record, memory_.object(memory_.NewFlatObject(Object::kHeap, &call)).start);
    }
    graph_.Connect(record, node);
  }
  return node;
}

void PointsTo::ApplyEffect(CallBase& call, const Model& model, const Effect& effect,
                           bool is_direct) {
  Write write{&call, NodeOf(OperandOf(call, effect.target)), ConstantExtent(call, effect.extent),
              &model, &effect};
  if (effect.indirect) write.address = Contents(write.address, sizeof(void*));
  const bool is_copy = effect.kind == Effect::kCopy || effect.kind == Effect::kResize;
  const bool frees = Frees(write);
  if (frees || effect.kind == Effect::kResize || effect.kind == Effect::kAddresses ||
      effect.kind == Effect::kUser)
    write.size = std::nullopt;
  if (is_copy) {
    write.source = NodeOf(call.getArgOperand(effect.source));
    read_addresses_.push_back(write.source);
    if (effect.extent.kind != Extent::kString) views_.Copy(write.address, write.source, write.size);
  }
  if (effect.pointers.kind != Pointers::kNone) {
    AddStore(write.address, write.size, PointersOf(call, effect.pointers));
  }
  if (is_direct) {
    writes_.push_back(write);
  } else if (!frees) {
    RaiseDoubt(write.address, write.size,
               {Doubt::kLibraryOutput, "libc writes it through a function pointer", &call});
  }
}

void PointsTo::AddCallback(CallBase& call, const Callback& callback) {
  graph_.Watch(NodeOf(call.getArgOperand(callback.function)), [this, &call, &callback](PlaceId at) {
    const Object& object = memory_.ObjectAt(at);
    if (object.kind != Object::kFunction && object.kind != Object::kForeign) return;
    auto* function = dyn_cast_or_null<Function>(object.site);
    const bool is_own = function != nullptr && !function->isDeclarationForLinker();
    for (const auto [position, parameter] : enumerate(callback.arguments)) {
      if (parameter == kNoParameter) continue;
      const NodeId given = NodeOf(call.getArgOperand(parameter));
      if (!is_own) {
        Escape(given, {Doubt::kUnseenWriter, "it is given to a library's callback", &call});
      } else if (position < function->arg_size()) {
        graph_.Connect(given, NodeOf(function->getArg(position)));
      }
    }
    if (!is_own) return;
    called_from_outside_.insert(function);
    graph_.Connect(ResultOf(*function), Channel(kThreadResults));
  });
}

void PointsTo::ApplyModel(CallBase& call, const Model& model, bool is_direct) {
  if (model.result.kind != Pointers::kNone) {
    graph_.Connect(PointersOf(call, model.result), NodeOf(&call));
  }
  if (model.maps_shared) {
    const Doubt shared{Doubt::kUnseenWriter, "it is in shared memory or a mapped file", &call};
    const NodeId mapping = Channel("shared memory");  // Two mappings may be of the same memory.
    if (graph_.Places(mapping).empty()) {
      graph_.Add(mapping, memory_.object(memory_.NewFlatObject(Object::kHeap, nullptr)).start);
    }
    graph_.Connect(mapping, NodeOf(&call));
    RaiseDoubt(NodeOf(&call), std::nullopt, shared);
  }
  for (const Effect& effect : model.effects) ApplyEffect(call, model, effect, is_direct);
  if (model.send) {
    const NodeId given = NodeOf(call.getArgOperand(model.send->parameter));
    const Size size = model.send->size ? ConstantExtent(call, *model.send->size) : std::nullopt;
    graph_.Connect(model.send->by_value ? given : Contents(given, size),
                   Channel(model.send->channel));
  }
  if (model.callback) AddCallback(call, *model.callback);
  for (const int parameter : model.escapes) {
    Escape(NodeOf(call.getArgOperand(parameter)),
           {Doubt::kUnseenWriter, "it is given to a library", &call});
  }
  if (model.reorders != kNoParameter) {
    RaiseDoubt(NodeOf(call.getArgOperand(model.reorders)), std::nullopt,
               {Doubt::kLibraryOutput, "libc sorts it", &call});
  }
}

}  // namespace bastion
