// The control-flow graph of all the modules' instructions, decoded as far as it is asked about.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "metadata/analysis/instruction.h"
#include "metadata/graph/linkage.h"
#include "metadata/graph/program_graph.h"

namespace bastion::graph {

using BlockId = uint32_t;

// The instructions from one address up to the first that calls, jumps or enters the kernel. A hub
// is a block without instructions, which only leads to others.
struct Block {
  enum class Exit : uint8_t { kJump, kCall, kSyscall };

  const Member* member;
  FunctionIndex function;
  LinkAddress end;
  bool is_decoded = false;
  Exit exit = Exit::kJump;
  bool returns = false;
  // It calls, or makes a tail jump, through a pointer or to code that is not known.
  bool is_open = false;
  std::vector<BlockId> next;  // In the same frame; after a call, once that has returned.
  std::vector<BlockId> callees;
  std::optional<BlockId> landing;  // The hub of the function's landing pads.

  Node node() const { return member->NodeOf(function); }
  CodePoint point() const { return {member->module.get(), end}; }
};

// These throw Error if a module cannot be analysed.
class Paths {
 public:
  explicit Paths(const Linkage& linkage) : linkage_(linkage) {}

  const Block& operator[](BlockId id);  // The reference stays good.
  size_t size() const { return blocks_.size(); }

  // Hubs: where a call of the function begins; where longjmp or an exception resumes its frame;
  // and what follows the call or syscall instruction that ends at an address in it.
  BlockId Entry(Node function);
  BlockId Resumption(Node function);
  BlockId After(Node function, LinkAddress end);
  // A block that ends with the call that returns to the address.
  BlockId CallEndingAt(Node function, LinkAddress end);

 private:
  enum class Role : uint8_t { kCode, kEntry, kResumption, kLanding, kAfter, kCall };

  template <typename Fill>
  BlockId Hub(Node function, Role role, LinkAddress address, Fill fill);
  std::pair<BlockId, bool> Intern(const Member& member, FunctionIndex function, Role role,
                                  LinkAddress address);
  void Add(std::vector<BlockId>& to, const Block& from, LinkAddress address);
  void AddTargets(Block& block, std::vector<BlockId>& to, const code::Target& target);
  void Decode(Block& block);
  void GoOn(Block& block);
  void EndWithCall(Block& block, const analysis::Instruction& call);
  void EndWithJump(Block& block, const analysis::Instruction& jump);

  const Linkage& linkage_;
  std::deque<Block> blocks_;
  std::unordered_map<uint64_t, BlockId> ids_;
};

}  // namespace bastion::graph
