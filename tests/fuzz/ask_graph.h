// Puts every kind of question to a module and its graph.
#pragma once

#include <algorithm>
#include <array>

#include "metadata/graph/program_graph.h"

namespace bastion {

inline void AskGraph(const ModulePtr& module) {
  constexpr size_t kMaxAsked = 24;
  const auto some = [&](auto table) { return table.first(std::min(table.size(), kMaxAsked)); };
  const CodeMap& code = module->code();
  const GraphPtr graph = ProgramGraph::Create(module, {});
  graph->FindCallTypes();
  for (FunctionIndex index = 0; index < some(code.functions()).size(); ++index) {
    const CodePoint start{module.get(), code.RangeOf(index).start};
    module->FunctionName(index);
    code.FrameRuleAt(start.address);
    graph->IsContextReturn(start);
    graph->MayBeEnteredIndirectly({module.get(), index});
  }
  FunctionIndex callee = 0;
  for (const code::Transfer& call : some(code.calls())) {
    const CodePoint site{module.get(), code.AddressOf(call.end())};
    module->SiteAt(site.address);
    graph->EdgeTo(site, {module.get(), callee++});
    for (const code::Operands& syscall : some(code.syscalls())) {
      graph->TraceSyscall(0,
                          std::array{CodePoint{module.get(), code.AddressOf(syscall.end())}, site});
    }
  }
}

}  // namespace bastion
