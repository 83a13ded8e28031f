#include "monitor/report/violation_groups.h"

#include <fmt/core.h>

#include <algorithm>

#include "metadata/base/text.h"
#include "monitor/report/report.h"

namespace bastion::monitor {
namespace {

constexpr size_t kMaxGroups = 4096;

constexpr size_t kDigestLines = 10;

std::string Counted(uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

// The innermost frame outside the C library, as "publish at upload.c:88".
std::string PlaceOf(const SourceStack& stack) {
  const auto own = std::ranges::find_if(
      stack.frames, [](const SourceFrame& frame) { return BaseName(frame.module) != "libc.so.6"; });
  if (own == stack.frames.end()) return stack.frames.empty() ? "" : stack.frames.front().function;
  if (own->line == 0) return own->function;
  return own->function + " at " + own->file + ":" + std::to_string(own->line);
}

}  // namespace

ViolationGroup& ViolationGroups::Add(const Incident& incident) {
  const std::string kind = std::string(incident.context) + '\0' + incident.syscall;
  std::string key = kind + '\0' + incident.program + '\0' + incident.verdict.reason + '\0';
  if (incident.stack != nullptr) {
    for (const Frame& frame : ReportedFrames(*incident.stack)) {
      key +=
          RawBytes(frame.place != nullptr ? frame.place->point.address.value() : frame.pc.value());
    }
  }
  // A program can make any number of stacks, but only so many kinds of call.
  const bool is_mixed = groups_.size() >= kMaxGroups && !groups_.contains(key);
  ViolationGroup& group = groups_[is_mixed ? kind : key];
  if (group.count == 0) {
    group = {.number = groups_.size(),
             .context = std::string(incident.context),
             .syscall = incident.syscall,
             .program = incident.program,
             .reason = incident.verdict.reason,
             .is_mixed = is_mixed};
    if (is_mixed) group.reason = "further violations, which are too many to tell apart";
    if (!is_mixed && incident.stack != nullptr) group.place = PlaceOf(Symbolize(*incident.stack));
  }
  ++group.count;
  return group;
}

std::vector<const ViolationGroup*> ViolationGroups::Ranked() const {
  std::vector<const ViolationGroup*> ranked;
  ranked.reserve(groups_.size());
  for (const auto& [key, group] : groups_) ranked.push_back(&group);
  std::ranges::sort(ranked, [](const ViolationGroup* a, const ViolationGroup* b) {
    return a->count != b->count ? a->count > b->count : a->number < b->number;
  });
  return ranked;
}

std::string ViolationGroups::Digest() const {
  if (groups_.empty()) return {};
  std::vector<const ViolationGroup*> ranked = Ranked();
  uint64_t total = 0;
  for (const ViolationGroup* group : ranked) total += group->count;
  std::string text =
      "digest: " + Counted(total, "violation") + " in " + Counted(ranked.size(), "group");
  ranked.resize(std::min(ranked.size(), kDigestLines));
  for (const ViolationGroup* group : ranked) {
    const std::string where = group->program + (group->place.empty() ? "" : ", " + group->place);
    text += "\n" + Printable(fmt::format("{:8}  {} in {}: {} [{}]", group->count, group->syscall,
                                         where, group->reason, group->context));
  }
  const size_t rest = groups_.size() - ranked.size();
  return rest == 0 ? text : text + fmt::format("\n  and {} more, which --report lists", rest);
}

}  // namespace bastion::monitor
