// PointsTo: code that we know nothing of but its prototype.
#include <llvm/Demangle/Demangle.h>

#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/objects/points_to.h"
#include "metadata/syscall_table.h"

namespace bastion {

using namespace llvm;
using enum annotation::ParameterKind;

namespace {

// Whether the kernel only reads what an argument of syscall() points to.
bool IsOnlyRead(const CallBase& call, unsigned position) {
  const Size number = ConstantOf(call.getArgOperand(0));
  const SensitiveCall* known = number ? FindSensitiveCall(static_cast<int>(*number)) : nullptr;
  return known != nullptr && position - 1 < known->parameters.size() &&
         HasPointee(known->parameters[position - 1].shape);
}

}  // namespace

void PointsTo::AddForeignMemory() {
  const auto make = [&](StringRef reason) {
    const ObjectId id = memory_.NewFlatObject(Object::kForeign, nullptr);
    memory_.object(id).doubt = {Doubt::kLibraryOutput, reason.str()};
    return id;
  };
  const StringRef owned = "it is in memory that a library owns";
  const ObjectId any = make(owned);
  opaque_ = make(owned);
  plugin_ = make("it is in a library that the program loads");
  memory_.object(opaque_).is_opaque = true;
  memory_.MakeForeign(plugin_, graph_.NewNode(), NodeAt(plugin_));
  looked_up_[plugin_] = "";
  memory_.object(plugin_).is_opaque = true;

  anything_ = NodeAt(any);
  library_ = NodeAt(opaque_);
  graph_.Connect(anything_, library_);
  handles_ = NodeAt(opaque_);
  const ObjectId text = make(owned);
  memory_.object(text).is_opaque = true;
  text_ = NodeAt(text);
  given_away_ = graph_.NewNode();
  scrambled_ = graph_.NewNode();
  for (const ObjectId id : {any, opaque_, text}) {
    memory_.MakeForeign(id, given_away_, library_);
  }
  Escape(given_away_,
         {Doubt::kLibraryOutput, "a library can reach it through memory that it was given"});
}

void PointsTo::Escape(NodeId node, const Doubt& doubt) {
  if (node == nothing_) return;
  graph_.Watch(node, [this, doubt](PlaceId at) { EscapePlace(at, doubt); });
}

void PointsTo::EscapePlace(PlaceId at, const Doubt& doubt) {
  if (!escaped_.insert(at).second) return;
  const Place& place = memory_.place(at);
  Object& object = memory_.ObjectAt(at);
  if (object.kind == Object::kFunction) {
    auto* function = dyn_cast<Function>(object.site);
    if (function != nullptr && !function->isDeclarationForLinker()) OpenFunction(*function);
    return;
  }
  // A library that is given one field, or one of its own structs, stays within that.
  Span span;
  if (place.kind == Place::kLeaf) {
    span.cells.insert(place.cell);
  } else if (place.kind == Place::kStruct && structs_.IsSystem(place.type)) {
    memory_.AddToSpan(at, structs_.SizeOf(place.type), span);
    if (object.type != place.type) graph_.Add(library_, at);
  } else {
    memory_.AddToSpan(object.inside, std::nullopt, span);
    if (!object.flat && !object.read_only) graph_.Add(handles_, at);
  }
  const auto open = [&](NodeId in, NodeId out) {
    graph_.Connect(out, given_away_);
    if (!object.read_only && object.kind != Object::kForeign) graph_.Connect(library_, in);
  };
  for (const CellId id : span.cells) open(memory_.cell(id).contents, memory_.cell(id).contents);
  if (!span.objects.empty()) open(object.all_in, object.all_out);
  if (object.kind != Object::kForeign) memory_.RaiseDoubt(span, doubt);
}

void PointsTo::OpenFunction(Function& function) {
  if (!opened_.insert(&function).second) return;
  called_from_outside_.insert(&function);
  const Prototype prototype(&function);
  for (Argument& parameter : function.args()) {
    if (!MayHoldPointer(parameter.getType())) continue;
    const char kind = prototype.Parameter(parameter.getArgNo());
    const NodeId node = NodeOf(&parameter);
    const bool is_untyped = kind == kVoidPointer || kind == kReadOnlyPointer;
    if (is_untyped) graph_.Connect(handles_, node);
    if (kind == kText || kind == kReadOnlyText) {
      graph_.Connect(text_, node);
    } else if (kind != kVoidPointer ||
               (!function.hasLocalLinkage() && world_ != World::kClosedProgram)) {
      graph_.Connect(library_, node);
    }
  }
  if (function.isVarArg())
    graph_.Connect(library_, memory_.object(VariableArguments(function)).all_in);
  graph_.Connect(ResultOf(function), given_away_);
}

void PointsTo::CallUnknown(CallBase& call, StringRef name, const Function* declaration) {
  const Prototype prototype(declaration);
  const std::string callee = name.empty() ? "a library" : demangle(name);
  const Doubt written{Doubt::kLibraryOutput, "it is given to " + callee, &call};
  const Doubt filled{Doubt::kLibraryOutput, callee + " may write it", &call};
  const NodeId result = NodeOf(&call);
  const bool may_return_argument = call.getType()->isPointerTy() && prototype.Result() != kPointer;

  for (unsigned i = 0; i < call.arg_size(); ++i) {
    Value* argument = call.getArgOperand(i);
    if (!MayHoldPointer(argument->getType())) continue;
    const NodeId given = NodeOf(argument);
    char kind = call.isByValArgument(i) ? char{kReadOnlyPointer} : prototype.Parameter(i);
    if (name == "syscall" && IsOnlyRead(call, i)) kind = kReadOnlyPointer;
    // A system function that takes an integer means a number.
    if (kind == kScalar && (!prototype.is_system() || isa<PtrToIntOperator>(argument)))
      kind = kPointer;
    const bool is_buffer = kind == kText || (kind == kVoidPointer && IsLength(call, i + 1));
    if (is_buffer) {
      RaiseDoubt(given, std::nullopt, filled);
      if (kind == kVoidPointer && !prototype.is_system()) Escape(given, written);
      if (kind == kVoidPointer) AddStore(given, std::nullopt, NodeAt(opaque_));
    } else if (kind == kVoidPointer && prototype.is_system()) {
      // With no callback to hand it to, a variable is more likely a place for a result.
      graph_.Watch(given, [this, written, is_handle = prototype.Has(kCallback)](PlaceId at) {
        const Object& object = memory_.ObjectAt(at);
        if (is_handle || !isa_and_nonnull<AllocaInst>(object.site)) {
          handed_.emplace_back(at, written);
        } else {
          EscapePlace(at, written);
        }
      });
    } else if (kind == kReadOnlyPointer) {
      graph_.Watch(given, [this](PlaceId at) {
        Struct type = memory_.place(at).kind == Place::kStruct ? memory_.place(at).type : nullptr;
        memory_.Read(at, type != nullptr ? Size(structs_.SizeOf(type)) : std::nullopt, given_away_);
      });
    } else if (kind == kPointer || kind == kVoidPointer || kind == kCallback) {
      Escape(given, written);
    }
    const bool is_kept = is_buffer || kind == kReadOnlyText || kind == kReadOnlyPointer;
    if (may_return_argument && is_kept) graph_.Connect(Shifted(given, std::nullopt), result);
  }

  const char kind = prototype.Result();
  const bool allocates =
      any_of(call.args(), [](const Use& argument) { return argument->getType()->isIntegerTy(64); });
  if (!MayHoldPointer(call.getType()) || (kind == kScalar && prototype.is_system())) return;
  if (kind == kVoidPointer && prototype.is_system()) graph_.Connect(handles_, result);
  if (kind == kText || kind == kReadOnlyText) {
    graph_.Connect(text_, result);
  } else {
    graph_.Connect(kind == kVoidPointer && allocates ? anything_ : library_, result);
  }
}

}  // namespace bastion
