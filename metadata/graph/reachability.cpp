#include "metadata/graph/reachability.h"

#include <sys/syscall.h>

#include "metadata/format/facts.h"

namespace bastion::graph {
namespace {

using code::FunctionFlag;
using code::TargetKind;

uint16_t BitOf(Source source) { return 1 << static_cast<int>(source); }

const facts::Function* FactsOf(const Linkage& linkage, Node node) {
  const Member& member = linkage.MemberOf(node);
  return member.module->FactsOf(member.FunctionOf(node));
}

bool HasTypes(const facts::Function* function) {
  return function != nullptr && Items(function->types()).size() != 0;
}

// glibc's own late loads: name services, character sets and the unwinder.
bool IsLoadedBySystem(const Module& module) {
  const std::string_view soname = module.image().soname();
  return soname.starts_with("libnss_") || soname == "libgcc_s.so.1" ||
         module.code().FindExport("gconv_init");
}

// The large code model takes the address of each function that it calls, and a call whose target
// was not worked out may be to any of them. The facts list those that the source itself takes.
bool IsTakenToBeCalled(const Member& member, FunctionIndex function, const code::Target& take) {
  const auto may_call_it = [&](const code::Transfer& transfer) {
    const code::Target& target = transfer.target();
    if (target.kind() != TargetKind::Indirect) {
      return target.kind() == take.kind() && target.index() == take.index();
    }
    const facts::Site* site = member.module->SiteAt(member.code().AddressOf(transfer.end()));
    return site == nullptr || !TextOf(site->callee()).empty();
  };
  return take.kind() != TargetKind::Object &&
         (std::ranges::any_of(member.code().CallsOf(function), may_call_it) ||
          std::ranges::any_of(member.code().JumpsOf(function), may_call_it));
}

Source SystemSource(const Linkage& linkage, Node node) {
  const Member& member = linkage.MemberOf(node);
  const bool is_wrapper = member.module->WrapperAt(member.FunctionOf(node)) != nullptr;
  return is_wrapper ? Source::kSystemWrapper : Source::kSystem;
}

}  // namespace

Reachability::Reachability(const Linkage& linkage, std::span<const LeftPointer> left)
    : linkage_(linkage), reach_(linkage.node_count(), Reach::kNever), sources_(reach_.size()) {
  syscalls_.set(SYS_restart_syscall);  // The kernel puts it in place of an interrupted sleep.
  was_restored_ = left.empty() && Restore();
  std::vector<const Member*> unknown;
  for (const Member& member : linkage.members()) {
    marked_objects_.emplace_back();
    is_plugin_.push_back(member.is_dlopened && !IsLoadedBySystem(*member.module));
    if (!was_restored_ || member.is_vdso()) unknown.push_back(&member);
  }
  for (const Member* member : unknown) AddRoots(*member);
  Drain();
  level_ = Reach::kUnlikely;
  for (const auto& [node, sources] : left) {
    for (size_t source = 0; source < kSourceCount; ++source) {
      if ((sources >> source & 1) != 0) AddPointer(node, static_cast<Source>(source));
    }
  }
  AddUnlikelyRoots(unknown);
}

void Reachability::AddUnlikelyRoots(std::span<const Member* const> members) {
  for (const Member* member : members) {
    for (uint32_t object = 0; object < member->code().object_count(); ++object)
      MarkObject(*member, object);
  }
  Drain();
  if (open_types_.empty() && !has_open_lookup_) return;
  for (const Member* member : members) {
    for (const Node node : linkage_.ExportsOf(*member)) AddPointer(node, Source::kAnyExport);
  }
  Drain();
}

bool Reachability::HasSource(Node node, Source source) const {
  return (sources_[node] & BitOf(source)) != 0;
}

std::vector<Node> Reachability::NodesFrom(Source source) const {
  std::vector<Node> nodes;
  for (Node node = 0; node < sources_.size(); ++node) {
    if (HasSource(node, source)) nodes.push_back(node);
  }
  return nodes;
}

std::span<const Node> Reachability::NodesOfType(uint32_t type) const {
  const auto found = nodes_of_type_.find(type);
  if (found == nodes_of_type_.end()) return {};
  return found->second;
}

void Reachability::AddRoots(const Member& member) {
  const Module& module = *member.module;
  const CodeMap& code = member.code();
  if (module.facts() != nullptr) AddFacts(member, *module.facts());
  for (const code::Target& target : code.data_takes()) AddTake(member, Taker::kData, target);
  for (FunctionIndex function = 0; function < code.functions().size(); ++function) {
    if (code.Has(function, FunctionFlag::RunByLoader)) {
      AddPointer(member.NodeOf(function), Source::kSystem);
    }
  }

  const bool is_first = &member == linkage_.members().data();
  const bool has_entry = module.image().entry() != LinkAddress();
  if (has_entry && (is_first || module.kind() == ModuleKind::kLoader)) {
    if (const auto entry = member.NodeAt(module.image().entry())) Mark(*entry);
  }
  // The last case is a library that bastion-policy is given in place of a program.
  if (member.is_dlopened || member.is_vdso() || (is_first && !has_entry)) {
    for (const Node node : linkage_.ExportsOf(member)) AddPointer(node, UsualSource(member));
  }
}

void Reachability::AddFacts(const Member& member, const facts::SourceFacts& facts) {
  for (FunctionIndex index = 0; index < member.code().functions().size(); ++index) {
    const facts::Function* function = member.module->FactsOf(index);
    if (function != nullptr && function->address_taken()) {
      AddTake(member, Taker::kData, {index, TargetKind::Function});
    }
  }
  AddTakenImports(member, facts);
  for (const flatbuffers::String* name : Items(facts.lookups())) AddLookup(member, TextOf(name));
  for (const uint32_t type : Items(facts.open_lookup_types())) open_types_.insert(type);
}

void Reachability::AddTakenImports(const Member& member, const facts::SourceFacts& facts) {
  const auto& local_functions = *member.module->policy()->tables().taken_functions();
  for (uint32_t index = 0; index < local_functions.size(); ++index) {
    const facts::TakenImport& taken = *facts.taken_imports()->Get(index);
    const std::string_view name = TextOf(taken.symbol());
    std::vector<Node> nodes = linkage_.Lookup(name, HashName(name)).nodes;
    if (local_functions[index] != 0) nodes = {member.NodeOf(local_functions[index] - 1)};
    for (const Node node : nodes) {
      typed_imports_[&member].insert(node);
      AddPointer(node, Items(taken.types()).size() != 0 ? Source::kTyped : Source::kRequested);
      for (const uint32_t type : Items(taken.types())) nodes_of_type_[type].push_back(node);
    }
  }
}

void Reachability::Drain() {
  while (!pending_.empty() || !pending_objects_.empty()) {
    if (pending_.empty()) {
      const auto [member, object] = pending_objects_.back();
      pending_objects_.pop_back();
      for (const auto& take : member->code().TakesOfObject(object))
        AddTake(*member, Taker::kData, take);
    } else {
      const Node node = pending_.back();
      pending_.pop_back();
      Visit(node);
    }
  }
}

void Reachability::Visit(Node node) {
  const Member& member = linkage_.MemberOf(node);
  const CodeMap& code = member.code();
  const FunctionIndex function = member.FunctionOf(node);
  linkage_.ForEachDirectCallee(node, [&](Node callee) { Mark(callee); });
  const bool is_compiled = member.module->FactsOf(function) != nullptr;
  for (const code::Target& take : code.TakesOf(function)) {
    if (is_compiled && IsTakenToBeCalled(member, function, take)) {
      linkage_.ForEachCallee(member, take,
                             [&](Node callee) { AddPointer(callee, Source::kCallee); });
    } else {
      AddTake(member, is_compiled ? Taker::kCompiledCode : Taker::kOtherCode, take);
    }
  }
  for (const auto& lookup : code.LookupsOf(function)) AddLookup(member, code.Text(lookup));
  has_open_lookup_ |= code.Has(function, FunctionFlag::OpenLookup);
  if (level_ == Reach::kReachable) {
    for (const uint32_t number : code.SyscallNumbersOf(function)) {
      if (member.MayMake(number)) syscalls_.set(number);
    }
  }
}

void Reachability::AddLookup(const Member& member, std::string_view name) {
  for (const Node node : linkage_.Lookup(name, HashName(name)).nodes) {
    const Member& owner = linkage_.MemberOf(node);
    if (!member.is_system()) {
      AddPointer(node, Source::kRequested);
    } else if (&owner != &member) {
      AddPointer(node, SystemSource(linkage_, node));
      if (&owner != linkage_.members().data()) system_helpers_.insert(&owner);
    }
  }
  // A library that looks up dlsym itself can then look up anything, unseen.
  has_open_lookup_ |= !member.is_system() && IsLookupFunction(name);
}

void Reachability::AddTake(const Member& member, Taker taker, const code::Target& target) {
  if (target.kind() == TargetKind::Object) return MarkObject(member, target.index());
  linkage_.ForEachCallee(member, target, [&](Node node) {
    const Source source = SourceOf(member, taker, target, node);
    AddPointer(node, source);
    // A library can take a function of the program's by its name.
    if (source == Source::kTyped && member.module->facts() == nullptr)
      AddPointer(node, Source::kHandedOut);
  });
  if (taker != Taker::kCompiledCode && !member.is_system()) {
    has_open_lookup_ |= IsLookupFunction(member.code().ImportName(target));
  }
}

Source Reachability::UsualSource(const Member& member) const {
  return is_plugin_[&member - linkage_.members().data()] ? Source::kRequested : Source::kLibrary;
}

Source Reachability::SourceOf(const Member& member, Taker taker, const code::Target& target,
                              Node node) const {
  if (member.is_system()) return SystemSource(linkage_, node);
  const facts::Function* function = FactsOf(linkage_, node);
  if (HasTypes(function)) return Source::kTyped;
  const Source usual = UsualSource(member);
  if (member.module->facts() == nullptr) return usual;
  if (taker == Taker::kOtherCode) return Source::kRequested;
  const auto typed = typed_imports_.find(&member);
  if (typed != typed_imports_.end() && typed->second.contains(node)) return Source::kTyped;
  if (target.kind() != TargetKind::Import) return function == nullptr ? Source::kRequested : usual;
  // With -fno-plt, the code generator keeps the address of a direct callee in a register. Such a
  // call has no type, and the import gets none.
  return taker == Taker::kCompiledCode ? Source::kTyped : usual;
}

void Reachability::AddPointer(Node node, Source source) {
  Mark(node);
  if (HasSource(node, source)) return;
  sources_[node] |= BitOf(source);
  if (source == Source::kHandedOut) AddPointer(node, Source::kEscaped);
  if (source != Source::kTyped) return;
  const facts::Function* function = FactsOf(linkage_, node);
  const auto exposure = function != nullptr ? function->exposure() : facts::Exposure::Escaped;
  if (exposure != facts::Exposure::Private) {
    AddPointer(node,
               exposure == facts::Exposure::HandedOut ? Source::kHandedOut : Source::kEscaped);
  }
  if (function == nullptr) return;
  for (const uint32_t type : Items(function->types())) nodes_of_type_[type].push_back(node);
}

void Reachability::MarkObject(const Member& member, uint32_t object) {
  std::vector<bool>& marked = marked_objects_[&member - linkage_.members().data()];
  marked.resize(member.code().object_count());
  if (!marked[object]) pending_objects_.emplace_back(&member, object);
  marked[object] = true;
}

void Reachability::Mark(Node node) {
  if (reach_[node] != Reach::kNever) return;
  reach_[node] = level_;
  pending_.push_back(node);
}

}  // namespace bastion::graph
