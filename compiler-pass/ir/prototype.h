// What the front end noted of a function's declaration.
#pragma once

#include <llvm/IR/Function.h>
#include <llvm/IR/InstrTypes.h>

#include "compiler-pass/ir/annotations.h"

namespace bastion {

// A function's kinds of result and parameters, lined up with its IR signature.
class Prototype {
 public:
  explicit Prototype(const llvm::Function* function) {
    if (function == nullptr) return;
    llvm::StringRef kinds = function->getFnAttribute(annotation::kPrototype).getValueAsString();
    is_formatted_ = kinds.consume_back("%");
    fixed_ = function->arg_size();
    const bool lines_up =
        kinds.size() == fixed_ + 1 &&
        llvm::all_of(function->args(), [&](const llvm::Argument& one) {
          return one.getType()->isPointerTy() == (kinds[one.getArgNo() + 1] != annotation::kScalar);
        });
    if (lines_up) kinds_ = kinds;
    is_system_ =
        function->hasFnAttribute(annotation::kSystemFunction) && function->isDeclarationForLinker();
  }

  bool is_system() const { return is_system_; }
  // Whether the prototype says what the parameter is.
  bool is_exact(unsigned position) const { return position + 1 < kinds_.size(); }
  char Result() const { return kinds_.empty() ? char{annotation::kPointer} : kinds_.front(); }
  bool Has(char kind) const { return kinds_.substr(1).contains(kind); }

  char Parameter(unsigned position) const {
    if (position >= fixed_ && is_formatted_) return annotation::kFormatted;
    return position + 1 < kinds_.size() ? kinds_[position + 1] : char{annotation::kPointer};
  }

 private:
  llvm::StringRef kinds_;
  size_t fixed_ = 0;
  bool is_formatted_ = false;
  bool is_system_ = false;
};

inline bool MayWrite(char kind) {
  return kind == annotation::kText || kind == annotation::kVoidPointer ||
         kind == annotation::kPointer;
}

inline bool IsLength(const llvm::CallBase& call, unsigned position) {
  return position < call.arg_size() && call.getArgOperand(position)->getType()->isIntegerTy();
}

}  // namespace bastion
