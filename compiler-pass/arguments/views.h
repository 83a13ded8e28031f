// Using memory as a struct, and copying it as one.
#pragma once

#include <memory>

#include "compiler-pass/arguments/memory.h"

namespace bastion {

class Views {
 public:
  Views(const Views&) = delete;
  Views& operator=(const Views&) = delete;
  virtual ~Views() = default;

  // A node for the places of `base`, seen as the start of a `type`.
  virtual NodeId View(NodeId base, Struct type) = 0;

  // Carries pointers from the memory at `from` to that at `to`.
  virtual void Copy(NodeId to, NodeId from, Size size) = 0;

  // Decides what had to wait for the graph to settle. True if anything changed.
  virtual bool Settle() = 0;

 protected:
  Views() = default;
};

// Each object has fields of its own, and wherever two structs are laid over one object, the fields
// that overlap are joined. This assumes nothing about types, and suits a small program.
std::unique_ptr<Views> MakeObjectViews(Memory& memory, FlowGraph& graph);

// In a large program every void * comes to point at everything. There a field is one cell for all
// objects, and is found by its name alone, whatever the pointer. See Memory::by_field.
std::unique_ptr<Views> MakeFieldViews(Memory& memory, FlowGraph& graph);

}  // namespace bastion
