#include "compiler-pass/fields/typed_calls.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace bastion {
namespace {

using namespace llvm;

bool IsLibraryWork(const IntrinsicInst& call) {
  const auto takes_pointer = [](const Use& one) { return one->getType()->isPtrOrPtrVectorTy(); };
  return isa<MemIntrinsic>(call) ||
         (!call.isAssumeLikeIntrinsic() && !call.onlyReadsMemory() &&
          any_of(call.args(), takes_pointer) && !isa<VAStartInst, VAEndInst, VACopyInst>(call) &&
          call.getIntrinsicID() != Intrinsic::stackrestore &&
          call.getIntrinsicID() != Intrinsic::prefetch);
}

// Whether a function's address goes anywhere but into the program's own tables and calls.
bool IsGivenToLibrary(const Function& function) {
  return any_of(function.uses(), [](const Use& use) {
    const auto* call = dyn_cast<CallBase>(use.getUser());
    const Function* callee = call != nullptr ? DirectCallee(*call) : nullptr;
    return callee != nullptr && !call->isCallee(&use) && callee->isDeclarationForLinker();
  });
}

}  // namespace

TypedCalls::TypedCalls(Module& module, World world) : CallGraph(module, world) {
  for (Function& function : module) {
    if (function.hasAddressTaken()) taken_.push_back(&function);
  }
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    for (Instruction& instruction : instructions(function)) {
      if (auto* call = dyn_cast<CallBase>(&instruction)) AddCall(*call);
    }
  }
  for (CallBase* lookup : lookup_calls_) FollowLookup(*lookup);
  for (const Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    if (IsExported(function) || IsGivenToLibrary(function) || CallersOf(function).empty() ||
        lookups().contains(function.getName().str())) {
      called_from_outside_.insert(&function);
    }
  }
}

void TypedCalls::AddUnknown(CallBase& call, StringRef name) {
  if (!callees_[&call].foreign.insert(name.str()).second) return;
  std::optional<Model> model = ModelOf(name, call);
  library_calls_.push_back({&call, nullptr, model ? &models_.emplace_back(*model) : nullptr});
}

void TypedCalls::AddTarget(CallBase& call, Function& function) {
  const bool is_own = !function.isDeclarationForLinker();
  if (is_own) AddEdge(call, function);
  // In a library, another module's function of the same name may be the one that runs.
  if (is_own && (world_ != World::kLibrary || function.isDSOLocal())) return;
  const StringRef name = LibraryName(function.getName());
  Callees& callees = callees_[&call];
  callees.foreign.insert(name.str());
  if (IsLookup(name, call)) lookup_calls_.push_back(&call);
  if (is_own || call.isMustTailCall()) return;
  std::optional<Model> model = ModelOf(name, call);
  const Model* kept = model ? &models_.emplace_back(std::move(*model)) : nullptr;
  if (!IsIndirect(call)) callees.model = kept;
  library_calls_.push_back({&call, &function, kept});
}

void TypedCalls::AddCall(CallBase& call) {
  if (const auto* intrinsic = dyn_cast<IntrinsicInst>(&call)) {
    if (!IsLibraryWork(*intrinsic)) return;
  } else if (const auto* code = dyn_cast<InlineAsm>(call.getCalledOperand())) {
    // With no instructions it is only a barrier for the optimiser.
    if (!StringRef(code->getAsmString()).trim().empty()) AddUnknown(call, "");
    return;
  }
  if (Function* callee = DirectCallee(call)) return AddTarget(call, *callee);
  indirect_.push_back(&call);
  for (Function* function : taken_) {
    if (types_.MayCall(call, *function)) AddTarget(call, *function);
  }
  const Callees& callees = callees_[&call];
  if (callees.own.empty() && callees.foreign.empty() && !call.isMustTailCall())
    AddUnknown(call, "");
}

// Once what dlsym found has been stored, it may reach any site whose type it can be converted to.
void TypedCalls::FollowLookup(CallBase& lookup) {
  const StringRef name = NoteLookup(lookup).name;
  const auto reach = [&](CallBase& call) {
    if (name.empty()) open_lookup_types_.insert(CallTypes::OfSite(call));
    if (!call.isMustTailCall()) AddUnknown(call, name);
  };
  bool is_stored = false;
  SmallSetVector<Value*, 8> copies;
  copies.insert(&lookup);
  for (size_t i = 0; i < copies.size(); ++i) {
    for (const Use& use : copies[i]->uses()) {
      User* user = use.getUser();
      auto* call = dyn_cast<CallBase>(user);
      if (call != nullptr && call->isCallee(&use)) {
        reach(*call);
      } else if (isa<PHINode, SelectInst, CastInst>(user)) {
        copies.insert(user);
      } else if (auto* exit = dyn_cast<ReturnInst>(user)) {
        const auto& callers = CallersOf(*exit->getFunction());
        copies.insert(callers.begin(), callers.end());
      } else {
        is_stored |= call != nullptr || (isa<StoreInst>(user) && use.getOperandNo() == 0);
      }
    }
  }
  if (!is_stored) return;
  const std::set<TypeId> converted = types_.ConvertedTo();
  for (CallBase* call : indirect_) {
    const TypeId type = CallTypes::OfSite(*call);
    if (type != 0 && !converted.contains(type)) continue;
    // A name that is known says which function it is only where the call is seen to get it.
    if (name.empty()) open_lookup_types_.insert(type);
    if (!call->isMustTailCall()) AddUnknown(*call, "");
  }
}

}  // namespace bastion
