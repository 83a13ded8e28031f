// Decides whether a call may lead to a function. docs/policy.md gives the rules.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <variant>
#include <vector>

#include "metadata/graph/reachability.h"

namespace bastion::graph {

class Edges {
 public:
  Edges(const Linkage& linkage, const Reachability& reachability)
      : linkage_(linkage), reachability_(reachability) {}

  Edge Judge(const Member& member, const code::Transfer& call, Node callee) const;
  bool MayBeEnteredIndirectly(Node node) const;
  bool MayBeCalledByGeneratedCode(Node node) const;
  // Whether code outside glibc is known to hold a pointer that leads to the function.
  bool IsHeldOutsideSystem(Node node) const;

  // All the functions that a direct call can come to with no further frame; nothing if there is a
  // pointer on the way.
  std::optional<std::vector<Node>> DirectChain(const Member& member,
                                               const code::Transfer& call) const;

  // The sets of functions that a pointer at this call or jump may hold. Equal sets are one object.
  std::vector<const std::vector<Node>*> HeldAt(const Member& member,
                                               const code::Transfer& transfer) const;

 private:
  // What decides the targets of an indirect call or jump.
  struct Pointer {
    uint32_t type;  // 0 for none.
    bool in_system;
    bool calls_back_into_system;
    bool in_compiled_code = false;

    auto operator<=>(const Pointer&) const = default;
  };

  // Some functions, with all that they lead to by direct jumps, and their indirect jumps.
  struct Closure {
    std::vector<Node> nodes;
    std::vector<Pointer> pointers;

    bool Contains(Node node) const;
  };

  struct Step {
    // The closure of a Source may be large, so it is made only once a step needs it.
    std::variant<const Closure*, Source> functions;
    Edge edge;
    // Which typed functions an indirect jump in foreign code may come to from here: kTyped,
    // kEscaped or kHandedOut, each of which is narrower than the one before.
    Source typed = Source::kTyped;

    bool operator==(const Step&) const = default;
  };

  void AddPointers(const Member& member, const code::Transfer& transfer,
                   std::vector<Pointer>& pointers) const;
  Closure Close(std::vector<Node> nodes) const;
  const Closure& ClosureOf(Source source) const;
  const Closure& ClosureOf(const Step& step) const;
  const Closure& ClosureOfType(uint32_t type) const;
  void AddLeftForLibraries(const Member& member, std::vector<Node>& nodes) const;
  bool IsHandedOut(Node callee) const;
  void Follow(const Pointer& pointer, const Step& from, std::vector<Step>& steps) const;
  bool IsPassage(Node node) const;

  const Linkage& linkage_;
  const Reachability& reachability_;
  mutable std::array<std::optional<Closure>, kSourceCount> source_closures_;
  mutable std::unordered_map<uint32_t, Closure> type_closures_;
};

}  // namespace bastion::graph
