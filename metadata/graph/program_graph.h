// The calls that a program and its libraries can make, as one graph.
//
// A graph never changes and knows no load addresses, so processes share it until one of them loads
// or unloads a library. It remembers its answers, so it is for one thread.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "metadata/base/address.h"
#include "metadata/module/module.h"
#include "metadata/syscalls/syscall_names.h"

namespace bastion {

struct CodePoint {
  const Module* module;
  LinkAddress address;

  bool operator==(const CodePoint&) const = default;
};

struct FunctionRef {
  const Module* module;
  FunctionIndex index;

  bool operator==(const FunctionRef&) const = default;
};

// How a call leads to a function, tail jumps included. The first three allow it, strongest first.
enum class Edge : uint8_t {
  kDirect,
  kTyped,            // Through pointers, each of the right source-level type.
  kUntyped,          // Through a pointer that is not typed at one end or the other.
  kWrongType,        // The function's address is taken, but this call's type is not among its own.
  kNotAddressTaken,  // The call is indirect, and nothing hands it this function's address.
  kWrongCallee,      // The call is direct, and goes somewhere else.
  kNotACall,         // No call instruction ends at the address.
};

constexpr bool IsAllowed(Edge edge) { return edge <= Edge::kUntyped; }

enum class Reach : uint8_t {
  kNever,
  // Only through a name that is computed at run time and given to dlsym, or through data that no
  // reachable code seems to use. It adds nothing to the filter, but a stack may hold it.
  kUnlikely,
  kReachable,
};

// The values that the machine code can pass as one argument of a system call.
struct ArgumentValues {
  std::vector<uint64_t> constants;  // Empty if they are not known.
  uint64_t mask = ~uint64_t{0};     // The bits that are known. The constants have no others.
};

// What the machine code says about a system call made from one stack.
struct SyscallOrigin {
  enum class Number : uint8_t {
    kExpected,       // The code names this number.
    kOpen,           // The code computes the number; only the stack can vouch for the call.
    kUnexpected,     // The code names only other numbers.
    kNoInstruction,  // The module has no syscall instruction there.
  };

  Number number;
  std::array<ArgumentValues, 6> arguments;
};

// The call types of the paper. A reachable call is in one of these sets or in both.
struct CallTypes {
  SyscallSet direct;
  // Code outside glibc may hold a pointer to a library function that makes the call.
  SyscallSet indirect;
};

// A syscall instruction in reachable code.
struct SyscallSite {
  CodePoint point;       // Just after it.
  SyscallSet numbers;    // What it names itself, or what reachable callers pass to it.
  bool forwards_number;  // Its function takes the number as a parameter.

  auto key() const { return std::pair(point.module, point.address); }
};

namespace graph {
class Automaton;
class Edges;
class Linkage;
struct Member;
class Paths;
class Reachability;

// For the analyses in metadata/graph that look at a whole graph.
struct Parts {
  const Linkage& linkage;
  const Reachability& reachability;
  const Edges& edges;
  Paths& paths;
};
}  // namespace graph

class ProgramGraph;
using GraphPtr = std::shared_ptr<const ProgramGraph>;

class ProgramGraph {
 public:
  // `libraries` are those that the program starts with, the loader and the vDSO included, and
  // then the `late` ones that dlopen has loaded.
  static GraphPtr Create(ModulePtr program, std::span<const ModulePtr> libraries, size_t late = 0);
  ~ProgramGraph();

  // The graph after dlopen has brought a library in.
  GraphPtr With(ModulePtr library) const;
  // A library that dlclose has removed may have left pointers to the code that stays. This is the
  // graph that also has those of an earlier one; null if there are none to add.
  GraphPtr WithPointersOf(const ProgramGraph& earlier) const;

  const Module& program() const;
  std::vector<ModulePtr> modules() const;  // The program first.
  bool Contains(const Module& module) const;

  // What a filter may allow. A call outside this set can still be legitimate: see TraceSyscall.
  const SyscallSet& reachable_syscalls() const;
  Reach ReachOf(FunctionRef function) const;
  CallTypes FindCallTypes() const;  // For display; it walks the whole graph.

  // May the call that returns to `return_address` have `callee` as the next frame? It covers tail
  // jumps, .cold parts, PLT stubs, lazy binding and IFUNCs. A repeated query is one hash lookup.
  Edge EdgeTo(CodePoint return_address, FunctionRef callee) const;
  // The same for a frame that no call instruction made: a signal handler, or the function given to
  // makecontext.
  bool MayBeEnteredIndirectly(FunctionRef function) const;
  bool MayBeCalledByGeneratedCode(FunctionRef function) const;
  // Whether the function saves a context that something may resume, as a caller of setjmp does.
  bool SavesContext(FunctionRef function) const;

  // A return address that makecontext plants. The stack ends there.
  bool IsContextReturn(CodePoint return_address) const;

  // `stack` is the address after the syscall instruction, then the return addresses from the
  // innermost on, as far as they go before a signal frame or unknown code; five are read. Where a
  // function takes the number or an argument as a parameter, its callers are consulted. The result
  // is good until the next call.
  const SyscallOrigin& TraceSyscall(int number, std::span<const CodePoint> stack) const;

  // Sorted by module and address. A computed number is in no site's set.
  std::span<const SyscallSite> syscall_sites() const;
  const SyscallSite* SyscallSiteAt(CodePoint point) const;  // Null if there is none.

  // The order in which these calls can be made. The result is good until the next call.
  graph::Automaton& AutomatonFor(const SyscallSet& sensitive) const;

  // The functions that can run and that leave one stack for another. glibc's longjmp is one only if
  // other code can edit a jmp_buf.
  std::span<const FunctionRef> stack_switches() const;

  graph::Parts parts() const;

 private:
  struct State;

  explicit ProgramGraph(std::vector<graph::Member> members,
                        std::span<const std::pair<uint32_t, uint16_t>> left = {});

  std::unique_ptr<State> state_;
};

}  // namespace bastion
