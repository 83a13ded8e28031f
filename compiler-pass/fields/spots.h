// What an address names, as far as the code that computes it shows.
#pragma once

#include <llvm/IR/Operator.h>

#include <compare>

#include "compiler-pass/arguments/call_graph.h"
#include "compiler-pass/arguments/flow_graph.h"
#include "compiler-pass/arguments/structs.h"
#include "compiler-pass/arguments/values.h"

namespace bastion {

// A field of one of the program's own structs, or a variable that is no such struct.
struct Holder {
  Struct owner = nullptr;
  unsigned field = 0;
  llvm::Value* variable = nullptr;

  llvm::Type* type() const;
  explicit operator bool() const { return owner != nullptr || variable != nullptr; }
  auto operator<=>(const Holder&) const = default;
};

struct Spot {
  enum Kind : uint8_t {
    kElsewhere,  // Wherever some pointer points.
    kHolder,     // In `holder`: a scalar, an array, a union or a library's struct.
    kStruct,     // In a `type`, at `offset` if that is known.
  };
  Kind kind = kElsewhere;
  Holder holder;
  Struct type = nullptr;
  std::optional<int64_t> offset = 0;
  // What the struct, or the holder's, lies in. It tells one string's pointer from another's.
  Holder context;

  bool is_computed = false;      // At an offset in bytes that varies.
  bool is_from_library = false;  // In memory that a library or a list of arguments has given.
  bool is_untyped = false;       // Behind a void * parameter.
  bool is_in_system_struct = false;

  auto operator<=>(const Spot&) const = default;
};

// A holder that an access touches.
struct Slot {
  Holder holder;
  Holder context;
  auto operator<=>(const Slot&) const = default;
};

class Spots {
 public:
  Spots(llvm::Module& module, Structs& structs, CallGraph& calls);

  // What the address's own arithmetic says, which is certain.
  Spot Name(llvm::Value* address);
  // The same, followed back through merges and parameters. What has been through memory or a result
  // is kElsewhere.
  std::vector<Spot> Resolve(llvm::Value* address);

  // The holders in `size` bytes at a spot; in all the rest of its struct if the size varies.
  std::vector<Slot> SlotsAt(const Spot& spot, Size size);
  // The scalar that an access is plainly to, if it is.
  std::optional<Slot> ScalarAt(const Spot& spot, Size size);

  // Null unless the type is one of the program's own structs, or an array of them.
  Struct Own(llvm::Type* type);
  Spot StartOf(llvm::Type* type, const Holder& holder);
  Structs& structs() { return structs_; }

 private:
  Spot OfRoot(llvm::Value* root);
  Spot Step(Spot spot, const llvm::GEPOperator& gep);
  Spot View(Spot spot, Struct type);
  Spot Shift(Spot spot, std::optional<int64_t> offset, bool in_bytes);
  void AddSlots(Struct type, const Holder& context, int64_t begin, int64_t end,
                std::vector<Slot>& slots);
  NodeId NodeOf(llvm::Value* address);
  void Connect(llvm::Value* address, NodeId node);
  PlaceId Intern(const Spot& spot);

  Structs& structs_;
  CallGraph& calls_;
  const llvm::DataLayout& layout_;
  FlowGraph graph_;
  llvm::DenseMap<const llvm::Value*, NodeId> nodes_;
  std::vector<llvm::Value*> unconnected_;
  std::map<Spot, PlaceId> ids_;
  std::deque<Spot> spots_;
};

// What an address is computed from by field accesses and arithmetic alone.
llvm::Value* RootOf(llvm::Value* address);

}  // namespace bastion
