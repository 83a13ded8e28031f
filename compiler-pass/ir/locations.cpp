#include "compiler-pass/ir/locations.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

namespace bastion {
namespace {

using namespace llvm;

LocationPtr Make(StringRef function, StringRef file, unsigned line) {
  auto location = std::make_unique<facts::LocationT>();
  location->function = function;
  location->file = file;
  location->line = line;
  return location;
}

LocationPtr OfFunction(const Function& function) {
  const DISubprogram* source = function.getSubprogram();
  if (source == nullptr) return Make(demangle(function.getName()), "", 0);
  const std::string name =
      source->getName().empty() ? demangle(function.getName()) : source->getName().str();
  return Make(name, source->getFilename(), source->getLine());
}

}  // namespace

std::vector<LocationPtr> InlinedLocations(const Instruction& instruction) {
  std::vector<LocationPtr> chain;
  for (const DILocation* at = instruction.getDebugLoc(); at != nullptr; at = at->getInlinedAt()) {
    chain.push_back(
        Make(at->getScope()->getSubprogram()->getName(), at->getFilename(), at->getLine()));
  }
  if (chain.empty()) chain.push_back(OfFunction(*instruction.getFunction()));
  return chain;
}

LocationPtr LocationOf(const Value* value) {
  if (const auto* instruction = dyn_cast_or_null<Instruction>(value)) {
    return std::move(InlinedLocations(*instruction).front());
  }
  if (const auto* parameter = dyn_cast_or_null<Argument>(value)) value = parameter->getParent();
  const auto* function = dyn_cast_or_null<Function>(value);
  return function == nullptr ? nullptr : OfFunction(*function);
}

}  // namespace bastion
