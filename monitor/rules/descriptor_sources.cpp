#include "monitor/rules/descriptor_sources.h"

#include <linux/capability.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <set>

#include "metadata/base/error.h"
#include "metadata/base/sorted.h"
#include "monitor/rules/path_walk.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

using FileId = DescriptorRecord::Identity;

constexpr size_t kDisplacedBeforePruning = 256;
constexpr FileId kUnseen{};

// Nothing, with errno set, if the descriptor cannot be looked at.
std::optional<FileId> Identify(Tracee tracee, AccessWindow* window, const std::string& fd) {
  const UniqueFd file = OpenTaskEntry(tracee, window, "fd/" + fd, O_PATH);
  if (!file) return std::nullopt;
  // The link's own permissions show what the descriptor was opened for.
  const UniqueFd link = OpenTaskEntry(tracee, window, "fd/" + fd, O_PATH | O_NOFOLLOW);
  struct stat access{};
  struct statx status{};
  if (fstat(link.get(), &access) != 0 ||
      statx(file.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0) {
    return std::nullopt;
  }
  return FileId{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                status.stx_btime.tv_sec, status.stx_btime.tv_nsec, access.st_mode};
}

// Forgets the files that are no longer open, once enough of them have piled up.
void PruneDisplaced(Task& task) {
  RuleState& state = task.process->rules;
  if (state.displaced.size() <
      kDisplacedBeforePruning + (2 * state.displaced_after_pruning) + state.descriptors.size()) {
    return;
  }
  std::set<FileId> open;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(task.tracee.ProcPath("fd"), problem), end;
       !problem && entry != end; entry.increment(problem)) {
    if (const auto id = Identify(task.tracee, nullptr, entry->path().filename())) open.insert(*id);
  }
  std::erase_if(state.displaced, [&](const auto& each) { return !open.contains(each.first); });
  state.displaced_after_pruning = state.displaced.size();
}

}  // namespace

void RecordDescriptor(Task& task, int fd, std::vector<std::string> functions) {
  RuleState& state = task.process->rules;
  DescriptorRecord& record = state.descriptors[fd];
  if (record.identity != kUnseen) {
    std::vector<std::string>& kept = state.displaced[record.identity];
    for (const std::string& function : record.functions) AppendOnce(kept, function);
  }
  record = {Identify(task.tracee, nullptr, std::to_string(fd)).value_or(kUnseen),
            std::move(functions)};
  PruneDisplaced(task);
}

std::optional<std::vector<std::string>> SourceOfDescriptor(Task& task, AccessWindow& window,
                                                           int fd) {
  const RuleState& state = task.process->rules;
  const auto id = Identify(task.tracee, &window, std::to_string(fd));
  if (!id && errno == ENOENT) return std::nullopt;
  const auto same_number = state.descriptors.find(fd);
  if (id && same_number != state.descriptors.end() && same_number->second.identity == *id) {
    return same_number->second.functions;
  }
  // dup does not stop at the monitor, so look for the same file under another number.
  std::vector<std::string> functions;
  bool has_unseen = false;
  for (const auto& [number, record] : state.descriptors) {
    has_unseen |= record.identity == kUnseen;
    if (record.identity != id) continue;
    functions.insert(functions.end(), record.functions.begin(), record.functions.end());
  }
  if (const auto old = state.displaced.find(id.value_or(kUnseen)); old != state.displaced.end()) {
    functions.insert(functions.end(), old->second.begin(), old->second.end());
  }
  if (!id || (functions.empty() && has_unseen && !HasCapability(CAP_SYS_PTRACE))) {
    throw Error(ErrorKind::kSystem,
                "the monitor may not see the thread's descriptors; give it CAP_SYS_PTRACE");
  }
  return functions;
}

}  // namespace bastion::monitor
