#include "compiler-pass/arguments/protect.h"

#include "compiler-pass/link/tail_calls.h"

namespace bastion {

void ProtectArguments(llvm::Module& module, const LinkOptions& /*options*/,
                      facts::SourceFactsT& /*facts*/) {
  const CallTypes types(module);
  SettleTailCalls(module, FindLoopingTailCalls(module, types));
}

}  // namespace bastion
