#include "compiler-pass/arguments/runtime.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/MemoryBuffer.h>

namespace bastion {

using namespace llvm;

Expected<Runtime> Runtime::LinkInto(Module& module, const LinkOptions& options) {
  const auto file = MemoryBuffer::getFile(options.runtime_path);
  if (!file) return createFileError(options.runtime_path, file.getError());
  auto parsed = parseBitcodeFile(**file, module.getContext());
  if (!parsed) return createFileError(options.runtime_path, parsed.takeError());
  Module& library = **parsed;
  if (NamedMDNode* flags = library.getModuleFlagsMetadata()) flags->eraseFromParent();
  library.setTargetTriple(module.getTargetTriple());

  const auto fix = [&](StringRef name, bool value) {
    GlobalVariable* constant = library.getNamedGlobal(name);
    constant->setInitializer(ConstantInt::get(constant->getValueType(), value ? 1 : 0));
  };
  fix("bastion_in_library", options.shared);
  fix("bastion_locks_table", options.lock_table);
  // The program may use any name itself, so ours go by another while the two are joined.
  const StringRef prefix = "bastion.";
  std::vector<std::string> names;
  for (GlobalValue& global : library.global_values()) {
    if (global.isDeclaration()) continue;
    // Stacks and policies tell the runtime's functions by their names.
    if (isa<Function>(global) && !global.getName().starts_with("ctx_")) {
      StringRef name = global.getName().ltrim('_');
      name.consume_front("bastion_");
      global.setName("__bastion_" + name.str());
    }
    if (global.hasLocalLinkage()) continue;
    names.push_back(global.getName().str());
    global.setName(prefix + names.back());
  }
  DenseSet<const GlobalValue*> programs;
  for (const GlobalValue& global : module.global_values()) programs.insert(&global);
  if (Linker::linkModules(module, std::move(*parsed))) return createStringError("it does not link");

  Runtime runtime;
  for (const GlobalValue& global : module.global_values()) {
    if (!global.isDeclaration() && !programs.contains(&global))
      runtime.definitions_.insert(&global);
  }
  for (const std::string& name : names) {
    GlobalValue* global = module.getNamedValue((prefix + name).str());
    global->setLinkage(GlobalValue::InternalLinkage);
    global->setName(name);
    if (auto* function = dyn_cast<Function>(global)) runtime.functions_[name] = function;
  }
  return runtime;
}

CallInst* Runtime::Call(Builder& builder, StringRef name, ArrayRef<Value*> arguments) {
  Function* callee = functions_.at(name);
  SmallVector<Value*> converted;
  for (const auto [argument, parameter] : zip_equal(arguments, callee->args())) {
    const bool fits = argument->getType()->isPointerTy() && parameter.getType()->isPointerTy();
    converted.push_back(fits ? builder.CreateFreeze(argument)
                             : FromWord(builder, ToWord(builder, argument), parameter.getType()));
  }
  Function* caller = builder.GetInsertBlock()->getParent();
  if (callers_.insert(caller).second) caller->removeFnAttr(Attribute::Memory);
  ++counts_[name];
  CallInst* call = builder.CreateCall(callee, converted);
  call->setCallingConv(callee->getCallingConv());
  return call;
}

bool Runtime::IsCall(const Instruction& instruction) const {
  const auto* call = dyn_cast<CallBase>(&instruction);
  return call != nullptr && definitions_.contains(call->getCalledOperand());
}

uint32_t Runtime::Count(StringRef prefix) const {
  uint32_t total = 0;
  for (const auto& entry : counts_) total += entry.first().starts_with(prefix) ? entry.second : 0;
  return total;
}

Value* ToWord(Builder& builder, Value* value) {
  // What was never initialised must still be one value to the comparisons made on it.
  if (!isa<ConstantInt>(value)) value = builder.CreateFreeze(value);
  Type* type = value->getType();
  if (type->isPointerTy()) return builder.CreatePtrToInt(value, builder.getInt64Ty());
  value = builder.CreateBitCast(value, builder.getIntNTy(type->getPrimitiveSizeInBits()));
  return builder.CreateZExt(value, builder.getInt64Ty());
}

Value* FromWord(Builder& builder, Value* word, Type* type) {
  if (type->isPointerTy()) return builder.CreateIntToPtr(word, type);
  word = builder.CreateTrunc(word, builder.getIntNTy(type->getPrimitiveSizeInBits()));
  return builder.CreateBitCast(word, type);
}

Instruction* After(Value* definition) {
  if (auto* parameter = dyn_cast<Argument>(definition)) {
    return &*parameter->getParent()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  }
  auto* instruction = cast<Instruction>(definition);
  if (isa<PHINode>(instruction)) return &*instruction->getParent()->getFirstInsertionPt();
  if (instruction->isTerminator()) return &*instruction->getSuccessor(0)->getFirstInsertionPt();
  return instruction->getNextNode();
}

}  // namespace bastion
