#include "compiler-pass/instrument/runtime.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/MemoryBuffer.h>

#include "compiler-pass/ir/notes.h"
#include "compiler-pass/ir/values.h"

namespace bastion {
namespace {

using namespace llvm;

// The program may use any name itself, so a declaration says which of ours it stands for.
constexpr StringLiteral kRuntimeName = "bastion-runtime";
constexpr StringLiteral kWhileLinking = "bastion.";

// The table is memory that the program cannot name.
void DescribeEffects(Function& function, StringRef name) {
  function.setDoesNotThrow();
  if (name == "__bastion_free" || name == "__bastion_realloc" || name == "__bastion_start") return;
  const bool is_binding = name.starts_with("ctx_bind") || name.contains("stamp");
  const bool is_shallow = function.getCallingConv() == CallingConv::PreserveMost ||
                          name.starts_with("__bastion_track_written");
  if (!is_binding) {
    function.setMemoryEffects(
        MemoryEffects::inaccessibleMemOnly() |
        (is_shallow ? MemoryEffects::argMemOnly(ModRefInfo::Ref) : MemoryEffects::readOnly()));
  }
  function.addFnAttr(Attribute::NoCallback);
  function.setWillReturn();
  // Memory that gets entries must keep an address of its own.
  if (name.starts_with("__bastion_track") || name == "__bastion_forget_local" ||
      function.getReturnType()->isPointerTy())
    return;
  for (Argument& parameter : function.args()) {
    if (!parameter.getType()->isPointerTy()) continue;
    parameter.addAttr(Attribute::NoCapture);
    // SafeStack leaves a binding record in the real frame only if nothing accesses it.
    if (is_binding) parameter.addAttr(Attribute::ReadNone);
  }
}

}  // namespace

Runtime::Runtime(Module& module, std::unique_ptr<Module> library, RuntimeOptions options)
    : module_(&module), library_(std::move(library)), options_(std::move(options)) {
  for (Function& function : module) {
    if (function.hasFnAttribute(kRuntimeName))
      declared_[function.getFnAttribute(kRuntimeName).getValueAsString()] = &function;
  }
}

Expected<Runtime> Runtime::Load(Module& module, const RuntimeOptions& options) {
  auto file = MemoryBuffer::getFile(options.path);
  if (!file) return createFileError(options.path, file.getError());
  auto library = getOwningLazyBitcodeModule(std::move(*file), module.getContext());
  if (!library) return createFileError(options.path, library.takeError());
  return Runtime(module, std::move(*library), options);
}

Function* Runtime::Declare(StringRef name) {
  GlobalValue*& declared = declared_[name];
  if (declared != nullptr) return cast<Function>(declared);
  const Function* definition = library_->getFunction(name);
  Function* function =
      Function::Create(definition->getFunctionType(), GlobalValue::ExternalLinkage, name, module_);
  function->setCallingConv(definition->getCallingConv());
  function->setDSOLocal(true);
  function->addFnAttr(kRuntimeName, name);
  DescribeEffects(*function, name);
  declared = function;
  return function;
}

CallInst* Runtime::Call(Builder& builder, StringRef name, ArrayRef<Argument> arguments) {
  Function* callee = Declare(name);
  SmallVector<Value*> converted;
  for (const auto [argument, parameter] : zip_equal(arguments, callee->args())) {
    Value* value = argument.value != nullptr ? argument.value : builder.getInt64(argument.number);
    converted.push_back(parameter.getType()->isPointerTy() ? value : ToWord(builder, value));
  }
  NoteChanged(*builder.GetInsertBlock()->getParent());
  ++counts_[name];
  CallInst* call = builder.CreateCall(callee, converted);
  call->setCallingConv(callee->getCallingConv());
  call->setAttributes(callee->getAttributes().removeFnAttributes(call->getContext()));
  // The call does not make its function too costly to inline.
  call->addFnAttr(Attribute::get(call->getContext(), "call-inline-cost", "5"));
  return call;
}

void Runtime::NoteChanged(Function& function) {
  if (callers_.insert(&function).second) function.removeFnAttr(Attribute::Memory);
}

StringRef Runtime::CalleeOf(const Instruction& instruction) {
  const auto* call = dyn_cast<CallInst>(&instruction);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  return callee != nullptr ? callee->getFnAttribute(kRuntimeName).getValueAsString() : "";
}

Constant* Runtime::TableUse() {
  GlobalValue*& declared = declared_["bastion_module"];
  if (declared == nullptr)
    declared = new GlobalVariable(*module_, Type::getInt8Ty(module_->getContext()), false,
                                  GlobalValue::ExternalLinkage, nullptr, "bastion.table_use");
  return declared;
}

bool Runtime::Defines(const Function& function) { return function.hasFnAttribute(kRuntimeName); }

Error Runtime::LinkIn() {
  if (Error error = library_->materializeAll()) return error;
  if (NamedMDNode* flags = library_->getModuleFlagsMetadata()) flags->eraseFromParent();
  library_->setTargetTriple(module_->getTargetTriple());
  const auto fix = [&](StringRef name, bool value) {
    GlobalVariable* constant = library_->getNamedGlobal(name);
    constant->setInitializer(ConstantInt::get(constant->getValueType(), value ? 1 : 0));
  };
  fix("bastion_in_library", options_.is_library);
  fix("bastion_locks_table", options_.locks_table);
  // Stacks and policies tell the runtime's functions by their names.
  for (Function& function : *library_) {
    StringRef name = function.getName();
    if (function.isDeclaration() || name.starts_with("ctx_") || name.starts_with("__bastion_"))
      continue;
    name.consume_front("bastion_");
    function.setName("__bastion_" + name.str());
  }
  std::vector<std::string> names;
  for (GlobalValue& global : library_->global_values()) {
    if (global.isDeclaration() || global.hasPrivateLinkage()) continue;
    global.setLinkage(GlobalValue::ExternalLinkage);
    names.push_back(global.getName().str());
    global.setName(kWhileLinking + names.back());
  }
  if (Linker::linkModules(*module_, std::move(library_)))
    return createStringError("it does not link");

  for (const std::string& name : names) {
    GlobalValue* global = module_->getNamedValue((kWhileLinking + name).str());
    auto* function = dyn_cast<Function>(global);
    if (GlobalValue* declaration = declared_.lookup(name)) {
      if (function != nullptr && cast<Function>(declaration)->hasFnAttribute(note::kFunctionTypes))
        function->addFnAttr(cast<Function>(declaration)->getFnAttribute(note::kFunctionTypes));
      declaration->replaceAllUsesWith(global);
      declaration->eraseFromParent();
    }
    global->setLinkage(GlobalValue::InternalLinkage);
    global->setName(name);
    if (function != nullptr) function->addFnAttr(kRuntimeName, name);
  }
  return Error::success();
}

uint32_t Runtime::Count(StringRef prefix) const {
  uint32_t total = 0;
  for (const auto& entry : counts_) total += entry.first().starts_with(prefix) ? entry.second : 0;
  return total;
}

Value* ToWord(Builder& builder, Value* value) {
  Type* type = value->getType();
  if (type->isPointerTy()) return builder.CreatePtrToInt(value, builder.getInt64Ty());
  value = builder.CreateBitCast(value, builder.getIntNTy(type->getPrimitiveSizeInBits()));
  return builder.CreateZExt(value, builder.getInt64Ty());
}

BuilderAfter::BuilderAfter(Value* definition) : Builder(After(definition)) {
  if (const auto* instruction = dyn_cast<Instruction>(definition);
      instruction && instruction->getDebugLoc())
    SetCurrentDebugLocation(instruction->getDebugLoc());
}

}  // namespace bastion
