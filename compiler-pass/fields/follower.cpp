// Buffers: following a pointer back to where its memory begins.
#include <llvm/ADT/StringExtras.h>

#include "compiler-pass/arguments/prototype.h"
#include "compiler-pass/fields/buffers.h"

namespace bastion {
namespace {

using namespace llvm;

constexpr const char* kWidelyUsed = "memory that is too widely used to follow";
constexpr const char* kOr = ", or in ";
constexpr const char* kLibrarys = "memory that a library owns";
constexpr size_t kMostStepsForRecord = 150;
constexpr size_t kMostVectors = 2;  // How many pointers in unnamed memory are followed in a row.

}  // namespace

class Buffers::Follower {
 public:
  Follower(Buffers& buffers, size_t& steps_left, size_t depth)
      : buffers_(buffers), steps_left_(steps_left), depth_(depth) {}

  void Add(Value* pointer, const Frames& frames) {
    if (seen_.emplace(pointer, frames).second) pending_.push_back({{pointer, frames}, reach_});
  }

  // The pointers that are stored in unnamed memory.
  void AddElements(Value* vector, const Frames& frames) {
    Follower outer(buffers_, steps_left_, depth_ + 1);
    if (depth_ < kMostVectors) outer.Add(vector, frames);
    const std::optional<Trace> found = outer.Run();
    if (!found || steps_left_ == 0 || depth_ >= kMostVectors) return Gap(kWidelyUsed, vector);
    trace_.origins.arguments |= found->origins.arguments;
    trace_.origins.environment |= found->origins.environment;
    trace_.has_constant |= found->has_constant;
    if (!found->gap.empty() && !found->origins.environment) Gap(found->gap, found->gap_where);
    std::vector<Value*> loaded;
    if (found->origins.blocks.empty() && found->origins.holders.empty() &&
        !found->origins.arguments)
      return;
    for (const auto& [write, at] : buffers_.WritesInto(*found, &loaded)) {
      if (write->is_copy()) {
        if (depth_ + 1 < kMostVectors && copies_.insert(write).second)
          AddElements(write->source(), at);
      } else {
        AddWritten(*write, at);
      }
    }
    trace_.values.insert(loaded.begin(), loaded.end());
  }

  std::optional<Trace> Run() {
    while (!pending_.empty()) {
      if (steps_left_ == 0) return std::nullopt;
      --steps_left_;
      const auto [pointer, reach] = std::move(pending_.front());
      pending_.pop_front();
      reach_ = reach;
      Visit(pointer.first, pointer.second);
    }
    return std::move(trace_);
  }

 private:
  // Beyond a slot that much of the program writes, only memory that is made on the spot is
  // followed.
  enum class Reach : uint8_t { kFar, kNear };

  void Gap(const std::string& where_to, const Value* where) {
    if (trace_.gap.empty()) trace_.gap_where = where;
    for (const StringRef each : split(where_to, kOr)) {
      if (!StringRef(trace_.gap).contains(each))
        trace_.gap += (trace_.gap.empty() ? "" : kOr) + each.str();
    }
  }

  void AddWritten(const FieldWrite& write, const Frames& frames) {
    if (auto* store = dyn_cast<StoreInst>(write.at)) {
      if (MayHoldPointer(store->getValueOperand()->getType()))
        Add(store->getValueOperand(), frames);
    } else if (write.is_copy()) {
      Gap(kWidelyUsed, write.at);
    } else if (write.effect == nullptr || write.effect->kind != Effect::kFill) {
      Gap(kLibrarys, write.at);
    }
  }

  void AddSlot(const Slot& first) {
    std::vector<Slot> slots{first};
    while (!slots.empty() && steps_left_ != 0) {
      const Slot slot = slots.back();
      slots.pop_back();
      if (!trace_.slots.insert(slot)) continue;
      --steps_left_;
      auto* global = dyn_cast_or_null<GlobalVariable>(slot.holder.variable);
      if (global != nullptr) Add(global->getInitializer(), {});
      trace_.has_constant |= isa_and_nonnull<GlobalVariable>(slot.context.variable);
      const Cells::Sources& sources = buffers_.cells_.SourcesOf(slot);
      const bool is_wide = sources.is_wide();
      if (!is_wide) append_range(slots, sources.copied_from);
      reach_ = is_wide ? Reach::kNear : Reach::kFar;
      for (const FieldWrite* write : sources.writes) AddWritten(*write, {});
    }
  }

  // A callee's parameter is taken to be what its frame's call passed, and nothing else.
  std::vector<Spot> ResolveIn(Value* address, const Frames& frames) {
    std::vector<Spot> spots = buffers_.spots_.Resolve(address);
    const auto* parameter = dyn_cast<Argument>(RootOf(address));
    if (parameter == nullptr || frames.empty() ||
        parameter->getArgNo() >= frames.back()->arg_size())
      return spots;
    const std::vector<Spot> bases = ResolveIn(frames.back()->getArgOperand(parameter->getArgNo()),
                                              {frames.begin(), frames.end() - 1});
    std::vector<Spot> kept = spots;
    erase_if(kept, [&](const Spot& spot) {
      return none_of(bases, [&](const Spot& base) { return base.context == spot.context; });
    });
    return kept.empty() ? spots : kept;
  }

  // Of what a library's structs point to, only a user's strings are recorded.
  void AddLibrarysPointer(LoadInst& load, const Frames& frames) {
    size_t limit = kMostStepsForRecord;
    Follower outer(buffers_, limit, kMostVectors);
    if (depth_ < kMostVectors) outer.Add(load.getPointerOperand(), frames);
    const std::optional<Trace> found = outer.Run();
    const bool is_user = found && found->origins.records.contains(kUserRecord);
    if (is_user) trace_.origins.records.insert(kUserRecord);
    if (!is_user || !found->gap.empty()) Gap(kLibrarys, &load);
  }

  void VisitLoad(LoadInst& load, const Frames& frames) {
    Value* address = load.getPointerOperand();
    const StringRef name = RootOf(address)->getName();
    if (isa<GlobalVariable>(address) && (name == "environ" || name == "__environ")) {
      trace_.origins.environment = true;
      return Gap("the environment's own vector", &load);
    }
    bool is_unnamed = false;
    for (const Spot& spot : ResolveIn(address, frames)) {
      if (const auto slot = buffers_.spots_.ScalarAt(spot, sizeof(void*))) {
        AddSlot(*slot);
      } else if (spot.is_in_system_struct || spot.is_from_library) {
        AddLibrarysPointer(load, frames);
      } else {
        is_unnamed = true;
      }
    }
    if (is_unnamed) AddElements(address, frames);
  }

  void VisitCall(CallBase& call, Frames frames) {
    const Callees& callees = buffers_.calls_.CalleesOf(call);
    const Model* model = callees.model;
    if (model != nullptr && model->maps_shared) return Gap("shared memory or a mapped file", &call);
    if (buffers_.SizeOperands(call)) return static_cast<void>(trace_.origins.blocks.insert(&call));
    if (model != nullptr && model->result.parameter != kNoParameter)
      return Add(call.getArgOperand(model->result.parameter), frames);
    if (model != nullptr && model->result.name == kEnvironment) {
      trace_.origins.environment = true;
      return;
    }
    if (model != nullptr && model->result.kind == Pointers::kRecord)
      return static_cast<void>(trace_.origins.records.insert(model->result.name));
    if (callees.own.empty()) Gap(kLibrarys, &call);
    frames.push_back(&call);
    for (Function* callee : callees.own) {
      // A container, or an allocator of unknown sizes, would lead to all the memory that it
      // manages.
      if (Prototype(callee).Result() == annotation::kVoidPointer) {
        Gap("a container or pool whose blocks have no known size", &call);
        continue;
      }
      for (BasicBlock& block : *callee) {
        auto* exit = dyn_cast<ReturnInst>(block.getTerminator());
        if (exit != nullptr && exit->getReturnValue() != nullptr)
          Add(exit->getReturnValue(), frames.size() <= kMostFrames ? frames : Frames());
      }
    }
  }

  void VisitParameter(Argument& parameter, Frames frames) {
    const unsigned position = parameter.getArgNo();
    const Function& function = *parameter.getParent();
    Frames calls = buffers_.calls_.CallersOf(function);
    if (!frames.empty()) {
      calls = {frames.back()};
      frames.pop_back();
    } else if (function.getName() == "main") {
      (position == 1 ? trace_.origins.arguments : trace_.origins.environment) = true;
    } else if (buffers_.calls_.IsCalledFromOutside(function) &&
               (function.hasAddressTaken() || buffers_.calls_.IsExported(function))) {
      Gap(kLibrarys, &parameter);
    }
    for (CallBase* call : calls) {
      if (position < call->arg_size()) Add(call->getArgOperand(position), frames);
    }
  }

  void VisitNamed(const Spot& spot, Value* pointer) {
    const auto* global = dyn_cast<GlobalVariable>(RootOf(pointer));
    if (global != nullptr && global->isConstant()) {
      trace_.has_constant = true;
      return;
    }
    // What follows a struct, or fills its last field, is part of its block.
    auto* gep = dyn_cast<GEPOperator>(pointer);
    const std::vector<Slot> slots = buffers_.spots_.SlotsAt(spot, std::nullopt);
    const bool is_past_end =
        gep != nullptr && spot.kind == Spot::kStruct && gep->getNumIndices() == 1;
    if (is_past_end ||
        (spot.holder.owner != nullptr && buffers_.spots_.structs().SizeOf(spot.holder.type()) <= 1))
      return Gap("the end of a struct", pointer);
    for (const Slot& slot : slots) {
      const FieldCell& cell = buffers_.cells_[slot.holder];
      if (cell.doubt.empty() &&
          (spot.kind == Spot::kHolder || cell.is_open || slot.holder.type()->isAggregateType())) {
        trace_.origins.holders.insert(slot.holder);
      } else {
        Gap("one of the program's structs", pointer);
      }
    }
  }

  void Visit(Value* pointer, const Frames& frames) {
    if (isa<ConstantData, Function>(pointer)) return;
    const bool is_too_far = reach_ == Reach::kNear &&
                            (isa<LoadInst>(pointer) || (isa<Argument>(pointer) && frames.empty()));
    if (is_too_far) {
      seen_.erase({pointer, frames});  // It may yet be reached by a shorter way.
      return Gap(kWidelyUsed, pointer);
    }
    if (frames.empty() && !isa<Constant>(pointer)) trace_.values.insert(pointer);
    const Spot spot = pointer->getType()->isPointerTy() ? buffers_.spots_.Name(pointer) : Spot();
    auto* operation = dyn_cast<Operator>(pointer);
    if (spot.kind != Spot::kElsewhere) {
      VisitNamed(spot, pointer);
    } else if (auto* parameter = dyn_cast<Argument>(pointer)) {
      VisitParameter(*parameter, frames);
    } else if (auto* load = dyn_cast<LoadInst>(pointer)) {
      VisitLoad(*load, frames);
    } else if (auto* call = dyn_cast<CallBase>(pointer)) {
      VisitCall(*call, frames);
    } else if (isa<PHINode, SelectInst>(pointer)) {
      for (Value* choice : operation->operands()) {
        if (choice->getType() == pointer->getType()) Add(choice, frames);
      }
    } else if (isa<GEPOperator, CastInst, BinaryOperator, ExtractValueInst>(pointer)) {
      Add(operation->getOperand(0), frames);
    } else if (!isa<Constant>(pointer) || isa<GlobalVariable>(pointer)) {
      Gap(kLibrarys, pointer);
    }
  }

  Buffers& buffers_;
  size_t& steps_left_;
  size_t depth_;
  Trace trace_;
  std::set<Pointer> seen_;
  std::deque<std::pair<Pointer, Reach>> pending_;
  Reach reach_ = Reach::kFar;
  DenseSet<const FieldWrite*> copies_;
};

std::optional<Trace> Buffers::Follow(const Pointee& pointee, size_t limit) {
  Follower follower(*this, limit, 0);
  pointee.elements ? follower.AddElements(pointee.pointer, {}) : follower.Add(pointee.pointer, {});
  std::optional<Trace> trace = follower.Run();
  return limit != 0 ? trace : std::nullopt;
}

std::optional<Trace> Buffers::FollowFrom(const Pointer& pointer, size_t limit) {
  Follower follower(*this, limit, 0);
  follower.Add(pointer.first, pointer.second);
  std::optional<Trace> trace = follower.Run();
  return limit != 0 ? trace : std::nullopt;
}

}  // namespace bastion
