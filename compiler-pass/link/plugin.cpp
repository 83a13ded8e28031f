// The link-time plugin. It sees the whole module twice: before optimisation, to analyse and
// instrument it, and after, to describe what became of it.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>
#include <llvm/Support/Process.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/SCCP.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include <memory>

#include "compiler-pass/ir/step.h"
#include "compiler-pass/link/protect.h"
#include "compiler-pass/link/refusals.h"
#include "compiler-pass/link/sites.h"

namespace bastion {
namespace {

using namespace llvm;

// lld reads its options before it loads a plugin, so the driver passes ours in the environment.
LinkOptions OptionsFromEnvironment() {
  return {.runtime = {.path = sys::Process::GetEnv("BASTION_RUNTIME").value_or(""),
                      .is_library = sys::Process::GetEnv("BASTION_OUTPUT") == "shared",
                      .locks_table = sys::Process::GetEnv("BASTION_LOCK_TABLE") == "1"},
          .exports_all = sys::Process::GetEnv("BASTION_EXPORT_ALL") == "1",
          .track_files = sys::Process::GetEnv("BASTION_TRACK_FILES") == "1"};
}

// The output of -r is machine code from then on, like an object from another compiler.
bool IsRelocatable() { return sys::Process::GetEnv("BASTION_OUTPUT") == "relocatable"; }

// An object compiled without -fPIC takes its own definitions to be final. It still links into a
// shared library if only other objects refer to them, but after LTO there are no other objects.
void MakeCodeFitForLibrary(Module& module) {
  if (!OptionsFromEnvironment().runtime.is_library || module.getPIELevel() == PIELevel::Default)
    return;
  module.setModuleFlag(Module::Max, "PIE Level", static_cast<uint32_t>(PIELevel::Default));
  for (GlobalValue& global : module.global_values())
    global.setDSOLocal(global.isImplicitDSOLocal());
}

using Facts = std::shared_ptr<facts::SourceFactsT>;

void AddInstrumentation(ModulePassManager& passes, const Facts& facts) {
  passes.addPass(Step(MakeCodeFitForLibrary));
  passes.addPass(AlwaysInlinerPass());
  passes.addPass(GlobalDCEPass());
  passes.addPass(createModuleToFunctionPassAdaptor(PromotePass()));
  passes.addPass(Step([facts](Module& module) {
    if (!IsRelocatable()) ProtectArguments(module, OptionsFromEnvironment(), *facts);
    NoteTypes(module, CallTypes(module));
  }));
}

// The runtime comes optimised, but for the constants that say what kind of module it is in.
struct SpecializeRuntime : PassInfoMixin<SpecializeRuntime> {
  // NOLINTBEGIN(readability-identifier-naming): LLVM's names.
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager& analyses) {
    if (!Runtime::Defines(function)) return PreservedAnalyses::all();
    FunctionPassManager passes;
    passes.addPass(SCCPPass());
    passes.addPass(SimplifyCFGPass());
    passes.addPass(InstCombinePass(InstCombineOptions().setVerifyFixpoint(false)));
    passes.addPass(SimplifyCFGPass());
    return passes.run(function, analyses);
  }
  static bool isRequired() { return true; }
  // NOLINTEND(readability-identifier-naming)
};

void AddDescription(ModulePassManager& passes, const Facts& facts) {
  passes.addPass(Step([facts](Module& module) {
    RefuseOwnUseOfGs(module);
    if (!IsRelocatable()) FinishProtection(module, OptionsFromEnvironment(), *facts);
  }));
  passes.addPass(GlobalDCEPass());  // Most of the runtime is not used.
  passes.addPass(createModuleToFunctionPassAdaptor(SpecializeRuntime()));
  passes.addPass(GlobalDCEPass());
  passes.addPass(Step([facts](Module& module) {
    if (!IsRelocatable()) EmitFacts(module, *facts);
    DropUnwantedDebugInfo(module);
  }));
}

void Register(PassBuilder& builder) {
  const Facts facts = std::make_shared<facts::SourceFactsT>();
  facts->counts = std::make_unique<facts::CountsT>();
  const std::string files = sys::Process::GetEnv("BASTION_MACHINE_CODE_FILES").value_or("");
  for (const StringRef line : split(files, '\n')) {
    if (!line.empty()) facts->untracked.push_back(line.str());
  }
  builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [&builder, facts](ModulePassManager& passes, OptimizationLevel level) {
        AddInstrumentation(passes, facts);
        passes.addPass(GlobalDCEPass());
        // What each unit would have had at compile time.
        passes.addPass(level == OptimizationLevel::O0 ? builder.buildO0DefaultPipeline(level)
                                                      : builder.buildModuleSimplificationPipeline(
                                                            level, ThinOrFullLTOPhase::None));
        passes.addPass(GlobalDCEPass());
      });
  builder.registerFullLinkTimeOptimizationLastEPCallback(
      [facts](ModulePassManager& passes, OptimizationLevel /*level*/) {
        AddDescription(passes, facts);
      });
  // The two halves by name, for opt.
  builder.registerPipelineParsingCallback(
      [facts](StringRef name, ModulePassManager& passes, ArrayRef<PassBuilder::PipelineElement>) {
        if (name == "bastion-instrument") AddInstrumentation(passes, facts);
        if (name == "bastion-describe") AddDescription(passes, facts);
        return name == "bastion-instrument" || name == "bastion-describe";
      });
}

}  // namespace
}  // namespace bastion

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "bastion-link", BASTION_VERSION, bastion::Register};
}
