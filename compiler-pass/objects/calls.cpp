// PointsTo: calls between the module's own functions.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler-pass/objects/points_to.h"

namespace bastion {

using namespace llvm;

NodeId PointsTo::ResultOf(Function& function) {
  const auto [entry, added] = results_.try_emplace(&function);
  if (added) entry->second = graph_.NewNode();
  return entry->second;
}

ObjectId PointsTo::VariableArguments(Function& function) {
  const auto [entry, added] = variable_arguments_.try_emplace(&function);
  if (!added) return entry->second;
  entry->second = memory_.NewFlatObject(Object::kVariable, nullptr);
  memory_.object(entry->second).doubt = {Doubt::kUnseenWriter,
                                         "it is passed as a variable argument", &function};
  return entry->second;
}

void PointsTo::AddMain(Function& main) {
  called_from_outside_.insert(&main);
  if (main.arg_size() > 2) graph_.Connect(library_, NodeOf(main.getArg(2)));
  if (main.arg_size() < 2 || !main.getArg(1)->getType()->isPointerTy()) return;
  const ObjectId strings = memory_.NewFlatObject(Object::kHeap, &main);
  const NodeId vector = NodeAt(strings);
  graph_.Connect(vector, NodeOf(main.getArg(1)));
  graph_.Connect(vector, memory_.object(strings).all_in);
  const Model& model = models_.emplace_back(Model{{{Effect::kStrings, 1}}});
  writes_.push_back({&*main.getEntryBlock().getFirstNonPHIOrDbgOrAlloca(), vector, std::nullopt,
                     &model, model.effects.data()});
}

void PointsTo::Link(CallBase& call, Function& callee) {
  if (!AddEdge(call, callee)) return;
  for (unsigned i = 0; i < call.arg_size(); ++i) {
    NodeId argument = NodeOf(call.getArgOperand(i));
    const Size copied =
        call.isByValArgument(i) ? SizeOfAccess(module_, call.getParamByValType(i)) : std::nullopt;
    if (i >= callee.arg_size()) {
      if (copied) argument = Contents(argument, copied);
      graph_.Connect(argument, memory_.object(VariableArguments(callee)).all_in);
    } else if (copied) {
      const NodeId parameter =
          NodeAt(memory_.NewObject(Object::kVariable, nullptr, call.getParamByValType(i)));
      RaiseDoubt(parameter, std::nullopt,
                 {Doubt::kUnseenWriter, "it is in a struct that is passed by value", &call});
      views_.Copy(parameter, argument, copied);
      graph_.Connect(parameter, NodeOf(callee.getArg(i)));
    } else {
      graph_.Connect(argument, NodeOf(callee.getArg(i)));
    }
  }
  if (allocators_.contains(&callee) && !IsIndirect(call)) {
    const ObjectId block = memory_.NewObject(Object::kHeap, &call, nullptr);
    graph_.Connect(NodeAt(block), NodeOf(&call));
    pool_calls_.push_back({&call, ResultOf(callee), block});
  } else if (MayHoldPointer(call.getType())) {
    graph_.Connect(ResultOf(callee), NodeOf(&call));
  }
}

void PointsTo::AddTarget(CallBase& call, ObjectId target) {
  const Object& object = memory_.object(target);
  if (auto* function = dyn_cast_or_null<Function>(object.site);
      object.kind == Object::kFunction && function != nullptr) {
    if (IsIndirect(call) && !types_.MayCall(call, *function)) return;
    const bool is_own = !function->isDeclarationForLinker();
    if (is_own) Link(call, *function);
    // In a library, another module's function of the same name may be the one that runs.
    if (!is_own || (world_ == World::kLibrary && !function->isDSOLocal())) {
      CallLibrary(call, LibraryName(function->getName()), function);
    }
  } else if (const auto name = looked_up_.find(target); name != looked_up_.end()) {
    if (name->second.empty()) open_lookup_types_.insert(CallTypes::OfSite(call));
    if (target != plugin_) CallLibrary(call, name->second, nullptr);
  } else if (object.kind == Object::kForeign || object.kind == Object::kFunction) {
    CallLibrary(call, "", nullptr);
  }
}

bool PointsTo::AddIntrinsic(CallBase& call) {
  const auto* intrinsic = dyn_cast<IntrinsicInst>(&call);
  if (intrinsic == nullptr || isa<MemIntrinsic>(call)) return false;
  const Size list_size = 24;
  const Doubt list{Doubt::kUnseenWriter, "it is passed as a variable argument", &call};
  switch (intrinsic->getIntrinsicID()) {
    case Intrinsic::vastart:
      AddStore(NodeOf(call.getArgOperand(0)), list_size,
               NodeAt(VariableArguments(*call.getFunction())));
      RaiseDoubt(NodeOf(call.getArgOperand(0)), list_size, list);
      return true;
    case Intrinsic::vacopy:
      views_.Copy(NodeOf(call.getArgOperand(0)), NodeOf(call.getArgOperand(1)), list_size);
      RaiseDoubt(NodeOf(call.getArgOperand(0)), list_size, list);
      return true;
    case Intrinsic::vaend:
    case Intrinsic::prefetch:
    case Intrinsic::stacksave:
    case Intrinsic::stackrestore:
    case Intrinsic::eh_typeid_for:
      return true;
    case Intrinsic::ptrmask:
      graph_.Connect(Shifted(NodeOf(call.getArgOperand(0)), std::nullopt), NodeOf(&call));
      return true;
    default:
      break;
  }
  const bool touches_memory = !call.doesNotAccessMemory() && !call.onlyAccessesInaccessibleMemory();
  const bool takes_pointer =
      any_of(call.args(), [](const Use& one) { return one->getType()->isPtrOrPtrVectorTy(); });
  if (takes_pointer ? touches_memory && !intrinsic->isAssumeLikeIntrinsic()
                    : call.getType()->isPointerTy()) {
    return false;
  }
  if (MayHoldPointer(call.getType())) {
    for (Value* argument : call.args()) graph_.Connect(NodeOf(argument), NodeOf(&call));
  }
  return true;
}

void PointsTo::AddCall(CallBase& call) {
  if (AddIntrinsic(call)) return;
  if (const auto* code = dyn_cast<InlineAsm>(call.getCalledOperand())) {
    // With no instructions it is only a barrier for the optimiser.
    if (!StringRef(code->getAsmString()).trim().empty())
      CallUnknown(call, "inline assembly", nullptr);
    if (!MayHoldPointer(call.getType())) return;
    for (Value* argument : call.args()) graph_.Connect(NodeOf(argument), NodeOf(&call));
    return;
  }
  graph_.Watch(NodeOf(call.getCalledOperand()),
               [this, &call](PlaceId at) { AddTarget(call, memory_.place(at).object); });
}

}  // namespace bastion
