// What libc's functions do to the memory that they are given.
//
// A model lets shadow copies follow a function's writes. It grants nothing: memory that is given to
// a function with no model is taken to be written in unknown ways, and so is not tracked.
#pragma once

#include <llvm/ADT/StringRef.h>
#include <llvm/IR/InstrTypes.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace bastion {

inline constexpr int kResult = -1;  // In place of a parameter's position.
inline constexpr int kNoParameter = -2;

// A number of bytes.
struct Extent {
  enum Kind : uint8_t {
    kFixed,         // `bytes`
    kOperand,       // `operand` times `bytes`, times `factor` if there is one
    kString,        // The string at `operand` with its NUL; at most `factor`, or `bytes` if not 0
    kTerminated,    // `operand` and a NUL; at most `factor`
    kPointedLength  // The lesser of the socklen_t at `operand` before the call and after
  };
  Kind kind = kFixed;
  int operand = kNoParameter;
  uint64_t bytes = 0;
  int factor = kNoParameter;
};

// Where the pointers in a result or an output point.
struct Pointers {
  enum Kind : uint8_t {
    kNone,
    kInto,     // The memory of `parameter`.
    kNew,      // A new block; or into `parameter`, if there is one.
    kLibrary,  // Memory that the library keeps.
    kRecord,   // The library's, but recorded by this model's effects. One object for each `name`.
    kChannel,  // Wherever those that were sent to the channel `name` do.
  };
  Kind kind = kNone;
  int parameter = kNoParameter;
  llvm::StringRef name;
};

struct Effect {
  enum Kind : uint8_t {
    kCopy,       // From the parameter `source`.
    kFill,       // With the parameter `source`, or zeros.
    kOutput,     // With the function's own output.
    kAddresses,  // With a list of addrinfo.
    kUser,       // With the strings of a passwd.
    kStrings,    // It is a vector of strings, as main gets.
    kRelease,    // It is freed.
    kErase,      // It is unmapped.
    kResize,     // It takes over the block of the parameter `source`.
  };
  Kind kind;
  int target;
  Extent extent;
  int source = kNoParameter;
  Pointers pointers;
  bool indirect = false;  // The target is where the parameter's pointee points.
  // It happens only if the result is in this range.
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
};

// Memory or a value that the function's results are computed from. If it was corrupted, so are
// they.
struct ModelInput {
  int parameter;
  std::optional<Extent> extent;  // None for the parameter's own value.
};

// A pointer, or the pointers in a buffer, that a later call may hand back.
struct Send {
  int parameter;
  llvm::StringRef channel;
  bool by_value = false;
  std::optional<Extent> size;
};

struct Callback {
  int function;
  std::vector<int> arguments;  // The parameter that each of its own points into, if any.
};

struct Model {
  std::vector<Effect> effects;
  std::vector<ModelInput> inputs;
  Pointers result;
  std::optional<Send> send;
  std::optional<Callback> callback;
  std::vector<int> escapes;     // Parameters of which nothing is known.
  int reorders = kNoParameter;  // It calls back while this array is half rearranged.
  bool maps_shared = false;     // Its result is memory that others may write.
};

// The channels of pipes and sockets, of the values that threads end with, and of getopt's
// arguments.
inline constexpr llvm::StringLiteral kKernel = "kernel";
inline constexpr llvm::StringLiteral kThreadResults = "threads";
inline constexpr llvm::StringLiteral kOptionArguments = "options";
// The records of getenv's strings, and of getpwnam's result.
inline constexpr llvm::StringLiteral kUserRecord = "user";
inline constexpr llvm::StringLiteral kEnvironment = "environment";

// The model of one call of the named function, which may depend on its constant arguments.
std::optional<Model> ModelOf(llvm::StringRef name, const llvm::CallBase& call);

// Whether a call returns a new block and does nothing else to memory that the analysis follows.
bool IsAllocation(const llvm::CallBase& call);

}  // namespace bastion
