#include "compiler-pass/analysis/constants.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Instructions.h>

namespace bastion {
namespace {

using namespace llvm;

constexpr size_t kMostValues = 16;
constexpr size_t kMostSteps = 500;

using Values = ConstantSet;

class Finder {
 public:
  explicit Finder(CallGraph& calls) : calls_(calls) {}

  bool Collect(Value* value, Values& into) {
    // A value that depends on itself may grow without end.
    if (++steps_ > kMostSteps || !active_.insert(value).second) return false;
    const bool is_known = Visit(value, into) && into.size() <= kMostValues;
    active_.erase(value);
    return is_known;
  }

 private:
  bool Visit(Value* value, Values& into) {
    const auto collect = [&](Value* source) { return Collect(source, into); };
    if (auto* constant = dyn_cast<Constant>(value)) {
      into.insert(constant);
      return !isa<UndefValue>(constant);
    }
    if (auto* parameter = dyn_cast<Argument>(value)) return VisitParameter(*parameter, into);
    if (auto* merge = dyn_cast<PHINode>(value)) return all_of(merge->incoming_values(), collect);
    if (auto* choice = dyn_cast<SelectInst>(value)) {
      return collect(choice->getTrueValue()) && collect(choice->getFalseValue());
    }
    return isa<CastInst, BinaryOperator>(value) && Fold(cast<Instruction>(*value), into);
  }

  bool VisitParameter(Argument& parameter, Values& into) {
    const Function& function = *parameter.getParent();
    if (function.hasAddressTaken() || !function.hasLocalLinkage() ||
        parameter.hasPassPointeeByValueCopyAttr()) {
      return false;
    }
    return all_of(calls_.CallersOf(function), [&](CallBase* call) {
      return Collect(call->getArgOperand(parameter.getArgNo()), into);
    });
  }

  bool Fold(Instruction& operation, Values& into) {
    Values lefts;
    Values rights;
    if (!Collect(operation.getOperand(0), lefts)) return false;
    if (!Collect(operation.getOperand(operation.getNumOperands() - 1), rights)) return false;
    for (Constant* left : lefts) {
      for (Constant* right : rights) {
        Constant* result = ConstantFoldInstOperands(
            &operation, ArrayRef({left, right}).take_front(operation.getNumOperands()),
            operation.getDataLayout());
        if (result == nullptr || isa<UndefValue>(result)) return false;
        into.insert(result);
      }
    }
    return true;
  }

  CallGraph& calls_;
  SmallPtrSet<const Value*, 16> active_;
  size_t steps_ = 0;
};

}  // namespace

std::optional<ConstantSet> ConstantsOf(Value* value, CallGraph& calls) {
  Finder finder(calls);
  ConstantSet set;
  if (!finder.Collect(value, set) || set.empty()) return std::nullopt;
  return set;
}

}  // namespace bastion
