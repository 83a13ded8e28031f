#include "compiler-pass/link/sites.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/FormatVariadic.h>

#include "compiler-pass/ir/annotations.h"
#include "compiler-pass/ir/kcfi.h"
#include "compiler-pass/ir/locations.h"
#include "compiler-pass/ir/notes.h"
#include "metadata/format/labels.h"
#include "metadata/syscalls/wrappers.h"

namespace bastion {
namespace {

using namespace llvm;

std::string SymbolOf(const GlobalValue& value) {
  return GlobalValue::dropLLVMManglingEscape(value.getName()).str();
}

void PutLabel(Instruction& before, LabelKind kind, size_t index) {
  const std::string text = formatv(
      ".Lbastion${{:uid}:\n.pushsection {0},\"\",@progbits\n.quad .Lbastion${{:uid}\n"
      ".long {1}, {2}\n.popsection",
      kLabelsSection, static_cast<uint32_t>(kind), index);
  IRBuilder<> builder(&before);
  auto* mark = InlineAsm::get(FunctionType::get(builder.getVoidTy(), false), text, "", true);
  builder.CreateCall(mark)->setDoesNotThrow();
}

std::vector<uint32_t> NotedTypes(const Function& function) {
  SmallVector<StringRef> words;
  function.getFnAttribute(note::kFunctionTypes).getValueAsString().split(words, ',', -1, false);
  std::vector<uint32_t> types(words.size());
  for (auto [word, type] : zip(words, types)) to_integer(word, type);
  return types;
}

bool IsAddressTaken(const Function& function) {
  return function.hasAddressTaken(nullptr, /*IgnoreCallbackUses=*/false,
                                  /*IgnoreAssumeLikeCalls=*/true, /*IngoreLLVMUsed=*/true,
                                  /*IgnoreARCAttachedCall=*/false, /*IgnoreCastedDirectCall=*/true);
}

// Gives a binding that checks nothing to a call that the analysis never saw. Its function is
// exempt, or optimisation brought it in from the inline copy of a library function in a header.
uint32_t BindUnseenCall(const CallBase& call, ArrayRef<StringRef> callees,
                        facts::SourceFactsT& facts) {
  auto binding = std::make_unique<facts::BindingT>();
  binding->where = LocationOf(&call);
  for (const StringRef callee : callees) {
    const Wrapper* wrapper = FindWrapper(callee);
    if (wrapper == nullptr) continue;
    auto& use = binding->wrappers.emplace_back(std::make_unique<facts::WrapperUseT>());
    use->wrapper = wrapper->name;
    for (unsigned i = 0; i < call.arg_size(); ++i) {
      if (!IsGraded(ParameterOf(*wrapper, nullptr, i, call.arg_size()).shape)) continue;
      auto& argument = use->arguments.emplace_back(std::make_unique<facts::ArgumentT>());
      argument->parameter = i;
      argument->value = std::make_unique<facts::EvidenceT>();
      argument->value->reason = call.getAttributes().hasFnAttr(note::kExemptCallees)
                                    ? "the calling function is exempt from tracking"
                                    : "the call comes from a library's inline function";
      argument->value->where = LocationOf(&call);
    }
  }
  if (binding->wrappers.empty()) return 0;
  facts.bindings.push_back(std::move(binding));
  return facts.bindings.size();
}

void AddSite(CallBase& call, facts::SourceFactsT& facts) {
  auto site = std::make_unique<facts::SiteT>();
  site->locations = InlinedLocations(call);
  site->function = facts.functions.size() - 1;
  site->binding = note::Get(call, note::kBinding);
  if (const auto* callee = dyn_cast<GlobalValue>(call.getCalledOperand())) {
    site->callee = LibraryName(callee->getName());
    const Wrapper* wrapper = callee->isDeclarationForLinker() ? FindWrapper(site->callee) : nullptr;
    if (wrapper != nullptr && site->binding == 0)
      site->binding = BindUnseenCall(call, {site->callee}, facts);
    // The monitor finds a wrapper's arguments through the frame that calls it.
    if (auto* plain = dyn_cast<CallInst>(&call); wrapper != nullptr && plain != nullptr) {
      if (!plain->isMustTailCall()) plain->setTailCallKind(CallInst::TCK_NoTail);
    }
    ++facts.counts->direct_calls;
  } else {
    site->type = note::Get(call, note::kSiteType);
    const StringRef callees = call.getFnAttr(note::kExemptCallees).getValueAsString();
    if (!callees.empty())
      site->binding = BindUnseenCall(call, to_vector(split(callees, ',')), facts);
    ++facts.counts->indirect_calls;
  }
  call.addFnAttr(Attribute::NoMerge);
  PutLabel(call, LabelKind::kSite, facts.sites.size());
  facts.sites.push_back(std::move(site));
}

void AddFunction(Function& function, facts::SourceFactsT& facts) {
  auto entry = std::make_unique<facts::FunctionT>();
  entry->symbol = SymbolOf(function);
  entry->where = LocationOf(&function);
  entry->address_taken = IsAddressTaken(function);
  entry->types = NotedTypes(function);
  entry->exposure =
      static_cast<facts::Exposure>(function.getFnAttributeAsParsedInteger(note::kExposure));
  entry->needs_bound_caller = function.hasFnAttribute(note::kNeedsBoundCaller);
  facts.functions.push_back(std::move(entry));

  function.setUWTableKind(UWTableKind::Async);
  std::vector<CallBase*> calls;
  for (Instruction& instruction : instructions(function)) {
    auto* call = dyn_cast<CallBase>(&instruction);
    if (call != nullptr && !call->isInlineAsm() && !isa<IntrinsicInst>(call)) calls.push_back(call);
  }
  for (CallBase* call : calls) AddSite(*call, facts);
  PutLabel(*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca(), LabelKind::kFunction,
           facts.functions.size() - 1);
}

std::vector<uint8_t> Pack(const facts::SourceFactsT& facts) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(facts::SourceFacts::Pack(builder, &facts));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

void EmitSection(Module& module, facts::SourceFactsT& facts) {
  facts::SourceFactsT only_sites;
  only_sites.sites.swap(facts.sites);
  facts.nested_sites = Pack(only_sites);
  std::string text =
      formatv(".pushsection {0},\"\",@progbits\n.balign 8\n.ascii \"", kFactsSection);
  for (const uint8_t byte : Pack(facts)) {
    text += {'\\', hexdigit(byte >> 6U), hexdigit((byte >> 3U) & 7U), hexdigit(byte & 7U)};
  }
  module.appendModuleInlineAsm(text + "\"\n.popsection");
}

}  // namespace

void NoteTypes(Module& module, const CallTypes& types) {
  for (Function& function : module) {
    std::string words;
    for (const TypeId type : types.OfFunction(function)) words += utostr(type) + ",";
    if (!words.empty()) function.addFnAttr(note::kFunctionTypes, words);
    for (Instruction& instruction : instructions(function)) {
      auto* call = dyn_cast<CallBase>(&instruction);
      if (call != nullptr && IsIndirect(*call))
        note::Set(*call, note::kSiteType, CallTypes::OfSite(*call));
    }
    RemoveKcfiTypes(function);
  }
  if (NamedMDNode* list = module.getNamedMetadata(annotation::kFunctionTypes)) {
    list->eraseFromParent();
  }
}

void EmitFacts(Module& module, facts::SourceFactsT& facts) {
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) {
      if (function.isIntrinsic() || !IsAddressTaken(function)) continue;
      auto import = std::make_unique<facts::TakenImportT>();
      import->symbol = SymbolOf(function);
      import->types = NotedTypes(function);
      facts.taken_imports.push_back(std::move(import));
    } else if (!function.hasFnAttribute(Attribute::Naked)) {
      AddFunction(function, facts);
    }
  }
  EmitSection(module, facts);
}

void DropUnwantedDebugInfo(Module& module) {
  NamedMDNode* list = module.getNamedMetadata(annotation::kUnwantedDebugInfo);
  if (list == nullptr) return;
  const SmallPtrSet<const MDNode*, 16> unwanted(list->op_begin(), list->op_end());
  list->eraseFromParent();
  if (all_of(module.debug_compile_units(), [&](auto* unit) { return unwanted.contains(unit); })) {
    StripDebugInfo(module);
    return;
  }
  for (Function& function : module) {
    const DISubprogram* source = function.getSubprogram();
    if (source != nullptr && unwanted.contains(source->getUnit())) stripDebugInfo(function);
  }
}

}  // namespace bastion
