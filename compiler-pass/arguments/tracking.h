// What an analysis decides: the grade of each argument, and which values get twins for it.
// objects/ holds the analysis for small programs, and fields/ the one for large programs.
#pragma once

#include <string>

#include "compiler-pass/arguments/call_graph.h"
#include "compiler-pass/arguments/values.h"
#include "generated/source_facts_generated.h"

namespace bastion {

class Runtime;
class Twins;

struct Grading {
  facts::Grade grade = facts::Grade::Unchecked;
  std::string reason;
  const llvm::Value* where = nullptr;
  bool closed_world = false;
};

// The memory that an argument points to, or that the pointers there do.
struct Pointee {
  llvm::Value* pointer;
  Size size;
  bool elements = false;
};

// Where the twin of some memory is found.
struct ShadowRead {
  bool is_constant = false;  // It is read-only, and so its own twin.
  uint8_t shadow_class = 0;  // 0 if it has no shadow copy.
};

class Tracking {
 public:
  Tracking(const Tracking&) = delete;
  Tracking& operator=(const Tracking&) = delete;
  virtual ~Tracking() = default;

  virtual CallGraph& calls() = 0;
  // See SourceFacts.takes_guests.
  virtual bool takes_guests() { return false; }

  // Grades an argument, or memory that one points to, and takes it in unless it is unchecked.
  virtual Grading AddValue(llvm::Value* value) = 0;
  virtual Grading AddPointee(const Pointee& pointee) = 0;
  // Takes in the supports that are cheap, and numbers the classes. Nothing may be added after it.
  virtual void Finish() = 0;

  virtual bool Has(const llvm::Value* value) const = 0;
  virtual bool HasResult(const llvm::Function& function) const = 0;
  // Whether an argument's value comes from it, rather than only an address on the way.
  virtual bool IsSource(const llvm::Value* value) const = 0;
  // Whether a parameter is handed down to a sensitive call while its caller waits.
  virtual bool IsHandedDown(const llvm::Argument& parameter) const = 0;

  virtual ShadowRead ReadOf(llvm::LoadInst& load) = 0;
  virtual ShadowRead ReadOf(const Pointee& pointee) = 0;

  // Keeps the shadow copies: at each write, and from each variable's start. It must come after all
  // other instrumentation, since it replaces calls of realloc.
  virtual void InstrumentWrites(Twins& twins, Runtime& runtime) = 0;

 protected:
  Tracking() = default;
};

}  // namespace bastion
