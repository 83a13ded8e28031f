#include "compiler-pass/frontend/struct_reader.h"

#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>
#include <llvm/Support/xxhash.h>

namespace bastion {
namespace {

using llvm::dyn_cast;

// Structs that stand in for each other share no longer a header than this.
constexpr unsigned kLongestPrefix = 16;

bool IsByteType(clang::QualType type) {
  return type->isVoidType() || type->isCharType() || type->isStdByteType();
}

}  // namespace

std::string IrName(const clang::RecordDecl& record) {
  std::string name = (record.getKindName() + ".").str();
  llvm::raw_string_ostream out(name);
  clang::PrintingPolicy policy = record.getASTContext().getPrintingPolicy();
  policy.SuppressInlineNamespace = false;
  if (record.getIdentifier() != nullptr) {
    record.printQualifiedName(out, policy);
  } else if (const auto* alias = record.getTypedefNameForAnonDecl()) {
    alias->printQualifiedName(out, policy);
  } else {
    out << "anon";
  }
  return name;
}

void StructReader::Note(clang::QualType type, annotation::StructNote note, uint64_t offset,
                        uint64_t hash) {
  const clang::RecordDecl* record = context_.getBaseElementType(type)->getAsRecordDecl();
  if (record != nullptr && !context_.getSourceManager().isInSystemHeader(record->getLocation())) {
    notes_.struct_notes.emplace(IrName(*record), note, offset, hash);
  }
}

void StructReader::NoteField(const clang::FieldDecl& field, annotation::StructNote note) {
  Note(context_.getRecordType(field.getParent()), note, context_.getFieldOffset(&field) / CHAR_BIT);
}

void StructReader::AddRecord(const clang::RecordDecl& record) {
  const clang::QualType type = context_.getRecordType(&record);
  if (record.isUnion()) {
    const bool is_all_structs = llvm::all_of(
        record.fields(), [](const auto* member) { return member->getType()->isStructureType(); });
    for (const auto* member : record.fields()) {
      if (!is_all_structs) Note(member->getType(), annotation::kInUnion);
    }
    return;
  }
  if (IrName(record).ends_with(".anon")) return;
  std::string prefix;
  for (const auto* field : record.fields()) {
    if (field->getFieldIndex() >= kLongestPrefix) break;
    const uint64_t bit = context_.getFieldOffset(field);
    prefix += field->getNameAsString() + " " + std::to_string(bit) + " ";
    Note(type, annotation::kPrefix, bit / CHAR_BIT, llvm::xxHash64(prefix));
  }
}

// The call is found again in the IR by the location that clang gives it.
void StructReader::NoteText(const clang::CallExpr& call) {
  const clang::SourceManager& sources = context_.getSourceManager();
  const clang::PresumedLoc at = sources.getPresumedLoc(sources.getExpansionLoc(call.getExprLoc()));
  if (at.isValid()) notes_.text_calls.emplace(at.getLine(), at.getColumn());
}

void StructReader::AddCast(const clang::CastExpr& cast) {
  const clang::Expr* operand = cast.getSubExpr();
  if (cast.getCastKind() != clang::CK_BitCast || !cast.getType()->isPointerType() ||
      !operand->getType()->isPointerType()) {
    return;
  }
  const clang::QualType from = operand->getType()->getPointeeType();
  const clang::QualType to = cast.getType()->getPointeeType();
  // A block that has just been allocated holds nothing yet, and the pass sees what libc does.
  const auto* call = dyn_cast<clang::CallExpr>(operand->IgnoreParenCasts());
  if (call != nullptr && from->isVoidType() && to->isCharType()) NoteText(*call);
  const bool is_new = call != nullptr && from->isVoidType() &&
                      llvm::any_of(call->arguments(), [&](const clang::Expr* argument) {
                        return llvm::isa<clang::UnaryExprOrTypeTraitExpr, clang::BinaryOperator>(
                            argument->IgnoreParenCasts());
                      });
  if (IsByteType(from) && !is_new) Note(to, annotation::kAsBytes);
  if (IsByteType(to) && !given_to_system_.contains(&cast)) Note(from, annotation::kAsBytes);
  if (!IsByteType(from) && from->isScalarType()) Note(to, annotation::kAddressed);
  if (!IsByteType(to) && to->isScalarType()) Note(from, annotation::kAddressed);
}

void StructReader::AddExpression(const clang::Expr& expression) {
  for (const clang::QualType type : raw_.AddExpression(expression)) Note(type, annotation::kRaw);
  if (const auto* cast = dyn_cast<clang::CastExpr>(&expression)) {
    AddCast(*cast);
  } else if (const auto* call = dyn_cast<clang::CallExpr>(&expression)) {
    const clang::FunctionDecl* callee = call->getDirectCallee();
    if (callee != nullptr &&
        (callee->getBuiltinID() != 0 ||
         context_.getSourceManager().isInSystemHeader(callee->getLocation()))) {
      given_to_system_.insert(call->arg_begin(), call->arg_end());
    }
  } else if (const auto* offset = dyn_cast<clang::OffsetOfExpr>(&expression)) {
    for (unsigned i = 0; i < offset->getNumComponents(); ++i) {
      const clang::OffsetOfNode& step = offset->getComponent(i);
      if (step.getKind() == clang::OffsetOfNode::Field)
        NoteField(*step.getField(), annotation::kAddressed);
    }
  } else if (const auto* address = dyn_cast<clang::UnaryOperator>(&expression)) {
    // offsetof as it used to be written, and C++'s pointers to members.
    if (address->getOpcode() != clang::UO_AddrOf) return;
    const clang::Expr* operand = address->getSubExpr()->IgnoreParens();
    const clang::ValueDecl* named = nullptr;
    if (const auto* reference = dyn_cast<clang::DeclRefExpr>(operand)) named = reference->getDecl();
    const auto* member = dyn_cast<clang::MemberExpr>(operand);
    const clang::Expr* base = operand;
    while (const auto* outer = dyn_cast<clang::MemberExpr>(base))
      base = outer->getBase()->IgnoreParenCasts();
    if (member != nullptr && llvm::isa<clang::IntegerLiteral>(base))
      named = member->getMemberDecl();
    if (const auto* field = llvm::dyn_cast_or_null<clang::FieldDecl>(named))
      NoteField(*field, annotation::kAddressed);
  }
}

}  // namespace bastion
