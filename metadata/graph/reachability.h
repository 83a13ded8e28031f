// Which functions can run, and who may hold a pointer to each.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "metadata/graph/linkage.h"
#include "metadata/graph/program_graph.h"

namespace bastion::graph {

// How a pointer to a function comes about. That decides which indirect calls may lead to it.
enum class Source : uint8_t {
  // Compiled code takes it, so a typed site must have one of its types.
  kTyped,
  // It has no type, and is meant for the program: a looked-up name, a function of a dlopened
  // library or of another compiler's object.
  kRequested,
  // It has no type, and a start-up library takes it, probably for its own use.
  kLibrary,
  kSystem,         // Only glibc holds it.
  kSystemWrapper,  // The same, and it is a wrapper: execve in posix_spawn.
  kAnyExport,      // A lookup by a computed name may yield it.
  // These two are parts of kTyped: what code outside the module may hold a pointer to, and what the
  // module is seen to give to a library.
  kEscaped,
  kHandedOut,
  kCallee,  // Compiled code takes it only to call it, as in the large code model.
};
inline constexpr size_t kSourceCount = 9;

// A pointer that a library took before it was unloaded, with a bit for each Source that it had.
using LeftPointer = std::pair<Node, uint16_t>;

// A policy stores the result for the libraries of its link. Raise this with any change to Source,
// Reachability or Linkage that could give another result, so that the stored ones go unused.
inline constexpr uint32_t kReachRulesVersion = 1;

class Reachability {
 public:
  Reachability(const Linkage& linkage, std::span<const LeftPointer> left);

  // For the policy of the first member. The graph must have no vDSO, and nothing that dlopen
  // loaded.
  format::ReachedT Store() const;
  bool was_restored() const { return was_restored_; }

  Reach ReachOf(Node node) const { return reach_[node]; }
  const SyscallSet& syscalls() const { return syscalls_; }

  uint16_t SourcesOf(Node node) const { return sources_[node]; }
  bool HasSource(Node node, Source source) const;
  std::vector<Node> NodesFrom(Source source) const;
  std::span<const Node> NodesOfType(uint32_t type) const;

  // Whether sites of this type (0: of none) call what compiled code looks up by a computed name.
  bool IsOpenType(uint32_t type) const { return open_types_.contains(type); }
  // Whether any code looks up a computed name, whose result it may pass to a library or a JIT.
  bool has_open_lookup() const { return has_open_lookup_; }
  // glibc hands its own functions to the libraries that it looks names up in, such as libgcc_s.
  bool CallsBackIntoSystem(const Member& member) const {
    return system_helpers_.contains(&member) || member.code().tables().has_tls_descriptors();
  }

 private:
  // Who computes an address.
  enum class Taker : uint8_t { kData, kCompiledCode, kOtherCode };

  bool Restore();
  void RestoreMember(const Member& member, const format::ReachedModule& stored);
  void AddRoots(const Member& member);
  void AddFacts(const Member& member, const facts::SourceFacts& facts);
  void AddTakenImports(const Member& member, const facts::SourceFacts& facts);
  void AddUnlikelyRoots(std::span<const Member* const> members);
  void Drain();
  void Visit(Node node);
  void AddLookup(const Member& member, std::string_view name);
  void AddTake(const Member& member, Taker taker, const code::Target& target);
  Source SourceOf(const Member& member, Taker taker, const code::Target& target, Node node) const;
  Source UsualSource(const Member& member) const;
  void AddPointer(Node node, Source source);
  void Mark(Node node);
  void MarkObject(const Member& member, uint32_t object);

  const Linkage& linkage_;
  Reach level_ = Reach::kReachable;
  std::vector<Node> pending_;
  std::vector<std::pair<const Member*, uint32_t>> pending_objects_;
  std::vector<std::vector<bool>> marked_objects_;  // By member.
  std::vector<bool> is_plugin_;                    // By member: the program loaded it with dlopen.
  std::vector<Reach> reach_;
  std::vector<uint16_t> sources_;  // A bit for each Source.
  SyscallSet syscalls_;
  std::unordered_map<uint32_t, std::vector<Node>> nodes_of_type_;
  // For each member, the functions whose types it gives in SourceFacts.taken_imports.
  std::unordered_map<const Member*, std::unordered_set<Node>> typed_imports_;
  std::unordered_set<uint32_t> open_types_;
  std::unordered_set<const Member*> system_helpers_;
  bool has_open_lookup_ = false;
  bool was_restored_ = false;
};

}  // namespace bastion::graph
