#include "compiler-pass/fields/buffers.h"

namespace bastion {
namespace {

using namespace llvm;

// The buffers that a watched one is copied from are watched too, where they are this easy to find.
constexpr size_t kMostStepsForSource = 150;
constexpr size_t kMostAliases = 10'000;
constexpr size_t kMostSourceOrigins = 8;
constexpr size_t kMostOriginsWithSources = 12;
constexpr int kGenerations = 5;

}  // namespace

void Origins::Add(const Origins& other) {
  blocks.insert(other.blocks.begin(), other.blocks.end());
  holders.insert(other.holders.begin(), other.holders.end());
  arguments |= other.arguments;
  environment |= other.environment;
  records.insert(other.records.begin(), other.records.end());
}

std::string DescribeWatched(const Trace& trace) {
  const std::string watched = "what the program puts in a buffer that is watched from its start";
  return trace.gap.empty() ? watched : watched + "; not compared when it lies in " + trace.gap;
}

// Goes forwards from the pointers of a trace, and into the functions that they are passed to.
std::vector<std::pair<const FieldWrite*, Buffers::Frames>> Buffers::WritesInto(
    const Trace& trace, std::vector<Value*>* loaded) {
  std::set<Pointer> seen;
  std::vector<Pointer> pointers;
  const auto add = [&](Value* pointer, const Frames& frames) {
    if (seen.emplace(pointer, frames).second) pointers.emplace_back(pointer, frames);
  };
  for (Value* pointer : trace.values) add(pointer, {});
  for (CallBase* block : trace.origins.blocks) add(block, {});
  for (const Slot& slot : trace.slots) {
    for (LoadInst* load : cells_.LoadsOf(slot)) add(load, {});
  }
  std::vector<std::pair<const FieldWrite*, Frames>> writes;
  for (const Holder& holder : trace.origins.holders) {
    if (holder.variable != nullptr) add(holder.variable, {});
    for (const FieldCell::Access& access : cells_[holder].writes) {
      if (spots_.Name(access.write->address).kind != Spot::kElsewhere)
        writes.emplace_back(access.write, Frames());
    }
  }
  for (size_t i = 0; i < std::min(pointers.size(), kMostAliases); ++i) {
    const auto [pointer, frames] = Pointer(pointers[i]);
    for (const Use& use : pointer->uses()) {
      auto* user = dyn_cast<Instruction>(use.getUser());
      if (user == nullptr) continue;
      for (const FieldWrite* write : cells_.WritesBy(*user)) {
        if (write->address == pointer) writes.emplace_back(write, frames);
      }
      auto* call = dyn_cast<CallBase>(user);
      Function* callee =
          call != nullptr && call->isArgOperand(&use) ? DirectCallee(*call) : nullptr;
      if (isa<PHINode, SelectInst>(user) ||
          (isa<GetElementPtrInst>(user) && use.getOperandNo() == 0)) {
        add(user, frames);
      } else if (isa<LoadInst>(user) && loaded != nullptr && frames.empty() &&
                 user->getType()->isPointerTy()) {
        loaded->push_back(user);
      } else if (callee != nullptr && use.getOperandNo() < callee->arg_size() &&
                 frames.size() < kMostFrames) {
        Frames deeper = frames;
        deeper.push_back(call);
        add(callee->getArg(use.getOperandNo()), deeper);
      }
    }
  }
  return writes;
}

std::vector<const FieldWrite*> Buffers::Watch(const Trace& trace,
                                              function_ref<bool(const Origins&)> is_affordable) {
  SetVector<const FieldWrite*> others;
  std::vector<Trace> generation{trace};
  for (int i = 0; i < kGenerations; ++i) {
    for (const Trace& each : std::exchange(generation, {})) {
      watched_.Add(each.origins);
      if (each.origins.size() > kMostOriginsWithSources) continue;
      for (const auto& [write, frames] : WritesInto(each, nullptr)) {
        auto* store = dyn_cast<StoreInst>(write->at);
        auto* piece = store != nullptr && write->size == 1U
                          ? dyn_cast<LoadInst>(store->getValueOperand())
                          : nullptr;
        if (write->size != 1U) others.insert(write);
        SmallVector<Value*> sources;
        if (piece != nullptr) sources.push_back(piece->getPointerOperand());
        if (write->is_copy()) sources.push_back(write->source());
        for (const ModelInput& input :
             write->call != nullptr ? write->call->model->inputs : std::vector<ModelInput>()) {
          if (input.extent) sources.push_back(write->call->call->getArgOperand(input.parameter));
        }
        for (Value* source : sources) {
          if (i + 1 == kGenerations || !sources_tried_.emplace(source, frames).second) continue;
          std::optional<Trace> found = FollowFrom({source, frames}, kMostStepsForSource);
          if (found && found->origins.size() <= kMostSourceOrigins && is_affordable(found->origins))
            generation.push_back(std::move(*found));
        }
      }
    }
  }
  return {others.begin(), others.end()};
}

}  // namespace bastion
