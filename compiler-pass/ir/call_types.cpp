#include "compiler-pass/ir/call_types.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/Support/xxhash.h>

#include <vector>

#include "compiler-pass/ir/annotations.h"

namespace bastion {
namespace {

using namespace llvm;

TypeId IdAt(const MDNode& node, unsigned operand) {
  return mdconst::extract<ConstantInt>(node.getOperand(operand))->getZExtValue();
}

// Struct names differ between modules and say nothing about the registers used, so they are left
// out.
TypeId SignatureId(const FunctionType& type) {
  std::string text = type.isVarArg() ? "..." : "";
  for (const Type* part : type.subtypes()) {
    text += part->isIntegerTy() ? "i" + utostr(part->getIntegerBitWidth())
                                : "t" + utostr(part->getTypeID());
  }
  return static_cast<TypeId>(xxHash64(text)) | 2U;
}

// A table of pointers of one generic type gives each of its functions the types of all the others.
// But a call that gives a library's function too few arguments, or the wrong kinds, cannot work.
bool SuitsParameters(const CallBase& call, const Function& function) {
  if (!function.isDeclaration()) return true;
  const auto is_word = [](const Type* type) {
    return type->isPointerTy() || type->isIntegerTy(64);
  };
  const auto is_generic = [&](const Use& argument) { return is_word(argument->getType()); };
  if (call.arg_size() < function.arg_size()) return false;
  // A generic type may pass every argument as a pointer, but not just the one that is an int.
  const auto is_pointer = [](const Use& argument) { return argument->getType()->isPointerTy(); };
  const auto gets_pointer_for_int = [&](const Argument& parameter) {
    return parameter.getType()->isIntegerTy(32) &&
           is_pointer(call.getArgOperandUse(parameter.getArgNo()));
  };
  if (all_of(call.args(), is_generic) && call.getType()->isIntegerTy(64))
    return all_of(call.args(), is_pointer) || none_of(function.args(), gets_pointer_for_int);
  return (function.isVarArg() || call.arg_size() == function.arg_size()) &&
         all_of(function.args(), [&](const Argument& parameter) {
           return parameter.getType() == call.getArgOperand(parameter.getArgNo())->getType();
         });
}

}  // namespace

Function* DirectCallee(const CallBase& call) {
  return dyn_cast<Function>(call.getCalledOperand()->stripPointerCastsAndAliases());
}

CallTypes::CallTypes(const Module& module) {
  if (const NamedMDNode* casts = module.getNamedMetadata(annotation::kTypeCasts)) {
    for (const MDNode* pair : casts->operands()) casts_[IdAt(*pair, 0)].insert(IdAt(*pair, 1));
  }
  if (const NamedMDNode* types = module.getNamedMetadata(annotation::kFunctionTypes)) {
    for (const MDNode* pair : types->operands()) {
      const auto* named = mdconst::dyn_extract_or_null<Constant>(pair->getOperand(0));
      if (named == nullptr) continue;
      if (const auto* function = dyn_cast<Function>(named->stripPointerCastsAndAliases())) {
        taken_as_[function].insert(IdAt(*pair, 1));
      }
    }
  }
}

TypeId CallTypes::OfSite(const CallBase& call) {
  if (const auto bundle = call.getOperandBundle(LLVMContext::OB_kcfi)) {
    return cast<ConstantInt>(bundle->Inputs[0])->getZExtValue();
  }
  // What is left is a C++ method; a C pointer with no prototype, which is called as if variadic; or
  // code that did not pass through our front end.
  const Function& caller = *call.getFunction();
  const bool is_ours =
      caller.getName().starts_with("_Z") || caller.hasFnAttribute(annotation::kPrototype);
  const bool is_method = is_ours && call.arg_size() != 0 && !call.getFunctionType()->isVarArg();
  return is_method ? SignatureId(*call.getFunctionType()) : 0;
}

std::set<TypeId> CallTypes::OfFunction(const Function& function) const {
  const MDNode* own = function.getMetadata(LLVMContext::MD_kcfi_type);
  const bool is_method =
      function.getName().starts_with("_Z") && !function.hasFnAttribute(annotation::kPrototype);
  if (own == nullptr && !is_method) return {};

  std::set<TypeId> types = taken_as_.lookup(&function);
  if (own != nullptr) types.insert(IdAt(*own, 0));
  std::vector<TypeId> pending(types.begin(), types.end());
  while (!pending.empty()) {
    const auto found = casts_.find(pending.back());
    pending.pop_back();
    if (found == casts_.end()) continue;
    for (const TypeId next : found->second) {
      if (types.insert(next).second) pending.push_back(next);
    }
  }
  if (is_method) types.insert(SignatureId(*function.getFunctionType()));
  return types;
}

bool CallTypes::MayCall(const CallBase& call, const Function& function) const {
  const auto [entry, added] = cache_.try_emplace(&function);
  if (added) entry->second = OfFunction(function);
  const TypeId type = OfSite(call);
  if (type == 0 || entry->second.empty()) return true;
  return entry->second.contains(type) && SuitsParameters(call, function);
}

std::set<TypeId> CallTypes::ConvertedTo() const {
  std::set<TypeId> types;
  for (const auto& [from, to] : casts_) types.insert(to.begin(), to.end());
  return types;
}

}  // namespace bastion
