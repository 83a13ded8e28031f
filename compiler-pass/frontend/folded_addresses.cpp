#include "compiler-pass/frontend/folded_addresses.h"

#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>

namespace bastion {
namespace {

using llvm::dyn_cast;

// The struct or array that an lvalue is a part of, unless it is reached through a pointer.
const clang::Expr* EnclosingObject(const clang::Expr& part) {
  if (const auto* member = dyn_cast<clang::MemberExpr>(&part)) {
    return member->isArrow() ? nullptr : member->getBase()->IgnoreParenImpCasts();
  }
  const auto* element = dyn_cast<clang::ArraySubscriptExpr>(&part);
  const clang::Expr* array =
      element != nullptr ? element->getBase()->IgnoreParenImpCasts() : nullptr;
  return array != nullptr && array->getType()->isArrayType() ? array : nullptr;
}

// What an expression reads or writes, with no use of its address besides.
const clang::Expr* AccessedBy(const clang::Expr& expression) {
  if (const auto* cast = dyn_cast<clang::ImplicitCastExpr>(&expression)) {
    return cast->getCastKind() == clang::CK_LValueToRValue ? cast->getSubExpr() : nullptr;
  }
  if (const auto* binary = dyn_cast<clang::BinaryOperator>(&expression)) {
    return binary->isAssignmentOp() ? binary->getLHS() : nullptr;
  }
  if (const auto* size = dyn_cast<clang::UnaryExprOrTypeTraitExpr>(&expression)) {
    return size->isArgumentType() ? nullptr : size->getArgumentExpr();
  }
  const auto* unary = dyn_cast<clang::UnaryOperator>(&expression);
  return unary != nullptr && unary->isIncrementDecrementOp() ? unary->getSubExpr() : nullptr;
}

}  // namespace

// A constant variable's uses are replaced by its value.
void FoldedAddresses::AddVariable(const clang::VarDecl& variable) {
  const clang::QualType type = variable.getType();
  if (variable.getInit() != nullptr &&
      (variable.hasGlobalStorage() || type.isConstQualified() || type->isReferenceType())) {
    in_initializer_.try_emplace(variable.getInit(), annotation::kPointedTo);
  }
}

void FoldedAddresses::MarkAccessedInPlace(const clang::Expr& expression) {
  const clang::Expr* accessed = AccessedBy(expression);
  for (const clang::Expr* part = accessed != nullptr ? accessed->IgnoreParens() : nullptr;
       part != nullptr; part = EnclosingObject(*part)) {
    if (llvm::isa<clang::MemberExpr>(part)) accessed_in_place_.insert(part);
  }
}

bool FoldedAddresses::IsStatic(const clang::MemberExpr& member) const {
  clang::Expr::EvalResult address;
  return member.isGLValue() && member.EvaluateAsLValue(address, context_) &&
         address.Val.getLValueBase();
}

std::optional<FoldedAddresses::Found> FoldedAddresses::AddExpression(
    const clang::Expr& expression) {
  std::optional<annotation::StructNote> note;
  if (const auto found = in_initializer_.find(&expression); found != in_initializer_.end()) {
    note = found->second;
    in_initializer_.erase(found);
  }
  // A local aggregate is copied from a constant, if it can be.
  if (llvm::isa<clang::InitListExpr>(expression)) {
    const clang::RecordDecl* record = expression.getType()->getAsRecordDecl();
    const bool is_librarys = record != nullptr && !record->isInStdNamespace() &&
                             context_.getSourceManager().isInSystemHeader(record->getLocation());
    note = is_librarys ? annotation::kLent : note.value_or(annotation::kPointedTo);
  }
  for (const clang::Stmt* child : expression.children()) {
    if (note && child != nullptr && child->child_begin() != child->child_end()) {
      in_initializer_[child] = *note;
    }
  }
  MarkAccessedInPlace(expression);

  const auto* member = dyn_cast<clang::MemberExpr>(&expression);
  if (member == nullptr || accessed_in_place_.erase(member)) return {};
  const auto* field = dyn_cast<clang::FieldDecl>(member->getMemberDecl());
  if (field == nullptr || field->isInvalidDecl() || field->getParent()->isInvalidDecl()) return {};
  // An array keeps its name in code: see AnnotateFirstArray.
  const bool is_first = context_.getFieldOffset(field) == 0 && !field->getType()->isArrayType();
  if ((!note && !is_first) || !IsStatic(*member)) return {};
  return Found{field, note.value_or(annotation::kPointedTo)};
}

}  // namespace bastion
