// Notes the ways in which a unit uses its structs other than through their fields' names.
#pragma once

#include <clang/AST/Expr.h>
#include <llvm/ADT/DenseSet.h>

#include "compiler-pass/frontend/raw_uses.h"
#include "compiler-pass/frontend/source_notes.h"
#include "compiler-pass/ir/annotations.h"

namespace bastion {

// The name that clang's code generator gives to a record's IR type.
std::string IrName(const clang::RecordDecl& record);

class StructReader {
 public:
  StructReader(clang::ASTContext& context, SourceNotes& notes)
      : context_(context), notes_(notes), raw_(context) {}

  void AddRecord(const clang::RecordDecl& record);
  // An expression must come before those inside it.
  void AddExpression(const clang::Expr& expression);

 private:
  void Note(clang::QualType type, annotation::StructNote note, uint64_t offset = 0,
            uint64_t hash = 0);
  void NoteField(const clang::FieldDecl& field, annotation::StructNote note);
  void NoteText(const clang::CallExpr& call);
  void AddCast(const clang::CastExpr& cast);

  clang::ASTContext& context_;
  SourceNotes& notes_;
  RawUses raw_;
  llvm::DenseSet<const clang::Expr*> given_to_system_;
};

}  // namespace bastion
