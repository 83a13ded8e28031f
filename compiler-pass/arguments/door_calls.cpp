#include "compiler-pass/arguments/door_calls.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

#include "compiler-pass/arguments/constants.h"
#include "compiler-pass/link/locations.h"
#include "metadata/doors.h"
#include "metadata/module_kind.h"

namespace bastion {
namespace {

using namespace llvm;
using facts::Grade;
using EvidencePtr = std::unique_ptr<facts::EvidenceT>;

std::optional<uint64_t> NumberOf(const Constant* constant, Shape shape) {
  if (constant->isNullValue()) return 0;
  if (Operator::getOpcode(constant) == Instruction::IntToPtr) {
    constant = cast<Constant>(constant->getOperand(0));
  }
  const auto* integer = dyn_cast<ConstantInt>(constant);
  if (integer == nullptr) return std::nullopt;
  const uint64_t number = integer->getLimitedValue();
  return shape == Shape::kInt ? static_cast<uint32_t>(number) : number;
}

// Whether the register holds nothing but the argument. An int that is passed to a variadic
// function leaves the upper half undefined.
bool FillsShape(const Value* argument, Shape shape) {
  const Type* type = argument->getType();
  const bool is_wide = type->isPointerTy() || type->isIntegerTy(64);
  return is_wide || (type->isIntegerTy(32) && (shape == Shape::kInt || isa<Constant>(argument)));
}

class Grader {
 public:
  Grader(Module& module, const LinkOptions& options, Tracking& slice)
      : options_(options), calls_(slice.calls()), slice_(slice) {
    for (const Function& function : module) {
      if (function.isDeclarationForLinker() && function.hasAddressTaken() &&
          FindDoor(function.getName()) != nullptr) {
        taken_doors_.push_back(&function);
      }
    }
  }

  void GradeCall(DoorCall& site) {
    site.binding = std::make_unique<facts::BindingT>();
    for (const Door* door : DoorsOf(*site.call)) AddUse(site, *door);
    site.binding->where = LocationOf(site.call);
  }

  void NameClasses() {
    for (const auto& [evidence, pointee] : classed_)
      evidence->shadow_class = slice_.ReadOf(pointee).shadow_class;
  }

  bool TakesPointee(const CallBase& call) {
    return any_of(DoorsOf(call), [](const Door* door) {
      return any_of(door->parameters, [](const Parameter& one) { return HasPointee(one.shape); });
    });
  }

  SmallSetVector<const Door*, 2> DoorsOf(const CallBase& call) {
    SmallSetVector<const Door*, 2> doors;
    const Function* callee = DirectCallee(call);
    if (callee != nullptr && callee->isDeclarationForLinker())
      doors.insert(FindDoor(LibraryName(callee->getName())));
    if (IsIndirect(call)) {
      for (const std::string& name : calls_.CalleesOf(call).foreign) doors.insert(FindDoor(name));
      for (const Function* door : taken_doors_) {
        if (calls_.types().MayCall(call, *door)) doors.insert(FindDoor(door->getName()));
      }
    }
    doors.remove(nullptr);
    return doors;
  }

 private:
  void AddUse(DoorCall& site, const Door& door) {
    CallBase& call = *site.call;
    auto use = std::make_unique<facts::DoorUseT>();
    use->door = door.name;
    const SensitiveCall* target = door.routes.front().call;
    const bool is_raw = door.kind == DoorKind::kRaw && call.arg_size() != 0;
    const auto* number = is_raw ? dyn_cast<ConstantInt>(call.getArgOperand(0)) : nullptr;
    const SensitiveCall* raw_call = nullptr;
    if (number != nullptr) {
      target = raw_call = FindSensitiveCall(static_cast<int>(number->getZExtValue()));
      if (raw_call != nullptr) use->syscall = raw_call->name;
    }
    untracked_ = {};
    if (target == nullptr) {
      untracked_ = "the call is not a sensitive one";
    } else if (target->group == CallGroup::kFiles && !options_.track_files) {
      untracked_ = "the program was not built with -fbastion-track-files";
    } else if (call.isMustTailCall()) {
      untracked_ = "the call is marked musttail";
    } else {
      site.binding->stamped = true;
    }
    const unsigned count = target == nullptr ? 1 : std::min<unsigned>(call.arg_size(), UINT8_MAX);
    for (unsigned i = 0; i < count; ++i) {
      const Parameter parameter = ParameterOf(door, raw_call, i, count);
      if (!IsGraded(parameter.shape) || !IsWord(call.getArgOperand(i)->getType())) continue;
      use->arguments.push_back(GradeArgument(site, i, parameter));
    }
    site.binding->doors.push_back(std::move(use));
  }

  static EvidencePtr Describe(const Grading& grading, const CallBase& call) {
    auto evidence = std::make_unique<facts::EvidenceT>();
    evidence->grade = grading.grade;
    evidence->reason = grading.reason;
    evidence->closed_world = grading.closed_world;
    if (grading.reason.empty()) return evidence;
    evidence->where = LocationOf(grading.where);
    if (!evidence->where) evidence->where = LocationOf(&call);
    return evidence;
  }

  std::unique_ptr<facts::ArgumentT> GradeArgument(DoorCall& site, unsigned position,
                                                  const Parameter& parameter) {
    CallBase& call = *site.call;
    Value* value = call.getArgOperand(position);
    auto argument = std::make_unique<facts::ArgumentT>();
    argument->parameter = position;
    std::optional<ConstantSet> constants = ConstantsOf(value, calls_);
    // A guest may call an export with values of its own.
    if (constants && slice_.takes_guests() && constants->closed_world) constants.reset();
    const auto is_number = [&](const Constant* one) {
      return NumberOf(one, parameter.shape).has_value();
    };
    Grading grading{Grade::Unchecked, untracked_};
    bool is_bound = false;
    if (!FillsShape(value, parameter.shape)) {
      grading.reason = "it is narrower than the register that the kernel reads";
    } else if (constants && all_of(constants->values, is_number)) {
      grading = {Grade::Constant, {}, nullptr, constants->closed_world};
      for (const Constant* one : constants->values) {
        argument->constants.push_back(NumberOf(one, parameter.shape).value_or(0));
      }
    } else if (untracked_.empty()) {
      grading = isa<Constant>(value) ? Grading{Grade::Constant} : slice_.AddValue(value);
      is_bound = grading.grade != Grade::Unchecked;
    }
    site.bound[position] |= is_bound;
    argument->value = Describe(grading, call);
    if (HasPointee(parameter.shape)) GradePointee(call, parameter, constants, *argument);
    return argument;
  }

  static bool ListStrings(const ConstantSet& constants, facts::ArgumentT& argument) {
    for (const Constant* one : constants.values) {
      StringRef text;
      if (one->isNullValue()) continue;
      if (!getConstantStringInfo(one, text)) return false;
      argument.strings.push_back(text.str());
    }
    return true;
  }

  void GradePointee(CallBase& call, const Parameter& parameter,
                    const std::optional<ConstantSet>& constants, facts::ArgumentT& argument) {
    const bool is_null = argument.constants == std::vector<uint64_t>{0};
    if (is_null ||
        (parameter.shape == Shape::kString && constants && ListStrings(*constants, argument))) {
      argument.pointee =
          Describe({Grade::Constant, {}, nullptr, constants && constants->closed_world}, call);
      return;
    }
    argument.strings.clear();
    Value* pointer = call.getArgOperand(argument.parameter);
    Size size;
    const bool is_sized =
        parameter.shape == Shape::kSocketAddress || parameter.shape == Shape::kArray;
    if (is_sized && parameter.length < call.arg_size())
      size = ConstantOf(call.getArgOperand(parameter.length));
    if (size) *size *= parameter.element_size;
    argument.pointee = GradeMemory(call, {pointer, size});
    if (parameter.shape == Shape::kStringVector)
      argument.elements = GradeMemory(call, {pointer, std::nullopt, true});
  }

  EvidencePtr GradeMemory(CallBase& call, const Pointee& pointee) {
    if (!untracked_.empty()) return Describe({Grade::Unchecked, untracked_}, call);
    EvidencePtr evidence = Describe(slice_.AddPointee(pointee), call);
    if (evidence->grade != Grade::Unchecked) classed_.emplace_back(evidence.get(), pointee);
    return evidence;
  }

  const LinkOptions& options_;
  CallGraph& calls_;
  Tracking& slice_;
  std::vector<const Function*> taken_doors_;
  std::string untracked_;  // Why the door at hand can have only constants, if so.
  std::vector<std::pair<facts::EvidenceT*, Pointee>> classed_;
};

}  // namespace

bool MayTrackArguments(const Module& module, const LinkOptions& options) {
  return any_of(module, [&](const Function& function) {
    if (!function.isDeclarationForLinker()) return false;
    const StringRef name = LibraryName(function.getName());
    const Door* door = FindDoor(name);
    if (door == nullptr) return IsLookupFunction(name);
    return options.track_files || door->kind == DoorKind::kRaw ||
           door->routes.front().call->group != CallGroup::kFiles;
  });
}

std::vector<DoorCall> GradeDoorCalls(Module& module, const LinkOptions& options, Tracking& slice) {
  Grader grader(module, options, slice);
  std::vector<DoorCall> calls;
  for (Function& function : module) {
    if (function.isDeclarationForLinker()) continue;
    for (Instruction& instruction : instructions(function)) {
      auto* call = dyn_cast<CallBase>(&instruction);
      if (call != nullptr && !grader.DoorsOf(*call).empty()) calls.push_back({call});
    }
  }
  // A trial first: a number may be read from memory that is tracked only for a later pointee's
  // sake.
  Grader trial(module, options, slice);
  for (DoorCall& site : calls) {
    if (trial.TakesPointee(*site.call)) trial.GradeCall(site);
  }
  for (DoorCall& site : calls) grader.GradeCall(site);
  slice.Finish();
  grader.NameClasses();
  return calls;
}

}  // namespace bastion
