// Compares what an argument points to with the evidence for it.
#pragma once

#include <optional>

#include "generated/source_facts_generated.h"
#include "monitor/layout.h"
#include "monitor/pointee.h"
#include "monitor/shadow_table.h"
#include "monitor/snapshot.h"

namespace bastion::monitor {

using StringList = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

class PointeeCheck {
 public:
  PointeeCheck(const Layout& layout, ShadowTable& shadow) : layout_(layout), shadow_(shadow) {}

  // The mismatch has neither position nor name. `strings` may be null. A vector's own strings are
  // not looked at.
  std::optional<Mismatch> Compare(const Pointee& pointee, Shape shape,
                                  const facts::Evidence& evidence, const StringList* strings);

  // Whether something that passed lies in memory that the program can write.
  bool saw_writable() const { return saw_writable_; }
  void NoteWritable() { saw_writable_ = true; }

 private:
  std::optional<Mismatch> CompareWithShadow(const Pointee& pointee, Shape shape, uint8_t expected);
  std::optional<std::string> ShadowString(ProcessAddress address, uint8_t expected);

  const Layout& layout_;
  ShadowTable& shadow_;
  bool saw_writable_ = false;
};

}  // namespace bastion::monitor
