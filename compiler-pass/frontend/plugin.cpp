// The compile-time plugin. Clang loads it twice over: as a reader of the syntax tree, and as a pass
// that puts what was read into the bitcode.
#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/FrontendPluginRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>
#include <llvm/Transforms/Coroutines/CoroCleanup.h>
#include <llvm/Transforms/Coroutines/CoroConditionalWrapper.h>
#include <llvm/Transforms/Coroutines/CoroEarly.h>
#include <llvm/Transforms/Coroutines/CoroSplit.h>

#include "compiler-pass/frontend/annotate.h"
#include "compiler-pass/frontend/source_reader.h"

namespace bastion {
namespace {

// Clang gives a syntax plugin and a pass no way to meet but the process that they share.
SourceNotes& CurrentNotes() {
  static SourceNotes notes;
  return notes;
}

class ReadSourceAction : public clang::PluginASTAction {
 public:
  ActionType getActionType() override { return AddBeforeMainAction; }

  bool ParseArgs(const clang::CompilerInstance& /*compiler*/,
                 const std::vector<std::string>& arguments) override {
    CurrentNotes() = {};
    CurrentNotes().drop_debug_info = llvm::is_contained(arguments, "drop-debug-info");
    return true;
  }

 protected:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& /*compiler*/,
                                                        llvm::StringRef /*file*/) override {
    return MakeSourceReader(CurrentNotes());
  }
};

// NOLINTNEXTLINE(cert-err58-cpp): this is how clang finds a plugin.
const clang::FrontendPluginRegistry::Add<ReadSourceAction> kRegistration(
    "bastion", "notes source types for BASTION");

struct AnnotatePass : llvm::PassInfoMixin<AnnotatePass> {
  // NOLINTBEGIN(readability-identifier-naming): LLVM's names.
  static llvm::PreservedAnalyses run(llvm::Module& module,
                                     llvm::ModuleAnalysisManager& /*unused*/) {
    Annotate(module, CurrentNotes());
    CurrentNotes() = {};
    return llvm::PreservedAnalyses::none();
  }
  static bool isRequired() { return true; }
  // NOLINTEND(readability-identifier-naming)
};

void Register(llvm::PassBuilder& builder) {
  // Optimisation erases struct fields, which the argument analysis needs. It waits for the link.
  // Profiling and coverage are no optimisations, though LLVM lets them be skipped too.
  builder.getPassInstrumentationCallbacks()->registerShouldRunOptionalPassCallback(
      [](llvm::StringRef pass, const llvm::Any& /*code*/) { return pass.contains("Profil"); });
  builder.registerPipelineStartEPCallback(
      [](llvm::ModulePassManager& passes, llvm::OptimizationLevel /*level*/) {
        passes.addPass(AnnotatePass());
        // Coroutines must be split in this unit, by passes that sit among the skipped ones.
        llvm::ModulePassManager coroutines;
        coroutines.addPass(llvm::CoroEarlyPass());
        coroutines.addPass(llvm::createModuleToPostOrderCGSCCPassAdaptor(llvm::CoroSplitPass()));
        coroutines.addPass(llvm::CoroCleanupPass());
        passes.addPass(llvm::CoroConditionalWrapper(std::move(coroutines)));
      });
}

}  // namespace
}  // namespace bastion

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "bastion-frontend", BASTION_VERSION, bastion::Register};
}
