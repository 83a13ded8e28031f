// Numbers the functions of a set of modules, and binds their imports.
#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "metadata/module/module.h"

namespace bastion::graph {

using Node = uint32_t;  // A function, numbered across all modules.

// One module of a graph. Its functions are the nodes from `first_node` on.
struct Member {
  ModulePtr module;
  bool is_dlopened = false;
  Node first_node = 0;

  const CodeMap& code() const { return module->code(); }
  bool is_system() const { return IsSystem(module->kind()); }
  bool is_vdso() const { return module->kind() == ModuleKind::kVdso; }
  // False for a call that its code names, but cannot come to. The loader starts another program
  // only when it is run as a command itself, and is then the first member.
  bool MayMake(uint32_t number) const {
    return number != SYS_execve || module->kind() != ModuleKind::kLoader || first_node == 0;
  }
  Node NodeOf(FunctionIndex function) const { return first_node + function; }
  FunctionIndex FunctionOf(Node node) const { return node - first_node; }
  std::optional<Node> NodeAt(LinkAddress address) const {
    const auto function = code().FunctionAt(address);
    return function ? std::optional(NodeOf(*function)) : std::nullopt;
  }
};

struct Callees {
  std::vector<Node> nodes;
  // An IFUNC resolver outside glibc may also return any pointer that it finds in memory.
  bool is_open = false;
};

// The search order of dlopen, RTLD_NEXT and RTLD_DEEPBIND cannot be seen from outside, so a name is
// bound to every definition that has it and a fitting version.
class Linkage {
 public:
  explicit Linkage(std::vector<Member> members);  // The program first.

  std::span<const Member> members() const { return members_; }
  Node node_count() const { return node_count_; }
  const Member* Find(const Module* module) const;  // Null unless it is a member.
  const Member& MemberOf(Node node) const;

  // Calls `visit` with each function that a target may be. True if it may be others as well.
  template <typename Visit>
  bool ForEachCallee(const Member& member, const code::Target& target, Visit visit) const {
    if (target.kind() == code::TargetKind::Indirect) return true;
    if (target.kind() == code::TargetKind::Function) {
      visit(member.NodeOf(target.index()));
      return false;
    }
    const Callees& callees = target.kind() == code::TargetKind::Import
                                 ? Bind(member, target.index())
                                 : ResultsOf(member, target.index());
    for (const Node node : callees.nodes) visit(node);
    return callees.is_open;
  }

  // The same for all of a function's calls and jumps.
  template <typename Visit>
  void ForEachDirectCallee(Node node, Visit visit) const {
    const Member& member = MemberOf(node);
    const FunctionIndex function = member.FunctionOf(node);
    for (const auto& call : member.code().CallsOf(function))
      ForEachCallee(member, call.target(), visit);
    for (const auto& jump : member.code().JumpsOf(function))
      ForEachCallee(member, jump.target(), visit);
  }

  // A version of 0 fits all.
  Callees Lookup(std::string_view name, uint32_t hash, uint32_t version = 0) const;
  std::vector<Node> ExportsOf(const Member& member) const;

 private:
  const Callees& Bind(const Member& member, uint32_t import) const;
  const Callees& ResultsOf(const Member& member, FunctionIndex resolver) const;

  std::vector<Member> members_;
  Node node_count_ = 0;
  // For each range of hashes, a bit for the members that export such a name. Members share the 64
  // bits in turn. It spares a lookup the search of each of a hundred plugins.
  std::vector<uint64_t> exporters_;
  mutable std::vector<std::vector<std::optional<Callees>>> bindings_;  // By member and import.
  mutable std::unordered_map<Node, Callees> results_;
};

}  // namespace bastion::graph
