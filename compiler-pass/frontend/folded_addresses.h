// Finds the fields whose addresses reach the IR as bare constants.
//
// In a constant initialiser, clang gives `&global.field` as an offset in bytes. Anywhere, it gives
// the address of a global's first field as that of the global. Neither names the field any more.
#pragma once

#include <clang/AST/Expr.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <optional>

#include "compiler-pass/annotations.h"

namespace bastion {

class FoldedAddresses {
 public:
  struct Found {
    const clang::FieldDecl* field;
    annotation::StructNote note;
  };

  explicit FoldedAddresses(const clang::ASTContext& context) : context_(context) {}

  // A variable must come before its initialiser, and an expression before those inside it.
  void AddVariable(const clang::VarDecl& variable);
  std::optional<Found> AddExpression(const clang::Expr& expression);

 private:
  void MarkAccessedInPlace(const clang::Expr& expression);
  bool IsStatic(const clang::MemberExpr& member) const;

  const clang::ASTContext& context_;
  // These hold only expressions that are yet to come.
  llvm::DenseMap<const clang::Stmt*, annotation::StructNote> in_initializer_;
  llvm::DenseSet<const clang::Expr*> accessed_in_place_;
};

}  // namespace bastion
