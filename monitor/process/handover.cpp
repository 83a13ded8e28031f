#include "monitor/process/handover.h"

#include <linux/capability.h>
#include <sys/uio.h>

#include <csignal>
#include <string_view>

#include "metadata/base/error.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

// The bytes of `jmp .` occur by chance in any large module. Reading them in the process also shows
// that the monitor may seize it, since the kernel makes the same test for both.
std::optional<ProcessAddress> FindLoop(const Task& task) {
  constexpr std::string_view kJumpToItself = "\xeb\xfe";
  for (const LoadedModule& loaded : task.space->layout.modules()) {
    if (loaded.module().kind() != ModuleKind::kCLibrary || loaded.late) continue;
    const Bytes code = loaded.module().image().BytesFrom(loaded.bias.ToLink(loaded.text.start));
    const size_t offset = std::string_view(reinterpret_cast<const char*>(code.data()), code.size())
                              .find(kJumpToItself);
    if (offset >= loaded.text.size) continue;
    std::string found(kJumpToItself.size(), '\0');
    const iovec local{found.data(), found.size()};
    const iovec remote{reinterpret_cast<void*>((loaded.text.start + offset).value()), found.size()};
    process_vm_readv(task.tracee.tid(), &local, 1, &remote, 1, 0);
    if (found == kJumpToItself) return loaded.text.start + offset;
  }
  return std::nullopt;
}

}  // namespace

// Without the capability, a process could put itself out of reach and never be taken back.
std::optional<Handover> Handover::Begin(Task& task, bool is_at_call) {
  static const bool may_seize_any = HasCapability(CAP_SYS_PTRACE);
  const std::optional<ProcessAddress> loop = may_seize_any ? FindLoop(task) : std::nullopt;
  if (!loop) return std::nullopt;
  Handover handover(task.tracee, *loop);
  Registers& resumed = handover.registers_;
  Registers spinning = resumed;
  spinning.orig_rax = -1;
  spinning.rip = loop->value();
  if (is_at_call) {
    resumed.rax = std::exchange(resumed.orig_rax, -1);
    resumed.rip -= kSyscallInstructionSize;
  }
  task.tracee.SetSignalMask(~uint64_t{0});
  task.tracee.SetRegisters(spinning);
  task.tracee.Detach();
  return handover;
}

// Only SIGKILL can end a process that spins, and then its parent hears of that and not the monitor.
WaitEvent Handover::Complete(Waiter& waiter) const {
  const WaitEvent killed{tracee_.tid(), SIGKILL};
  try {
    tracee_.Seize();
  } catch (const TraceeGone&) {
    return killed;
  } catch (const Error&) {
    // The kernel refuses to seize a zombie, and a process that someone else has just seized.
    kill(tracee_.tid(), SIGKILL);
    return killed;
  }
  tracee_.TryInterrupt();
  const WaitEvent event = waiter.AnyNextOf(tracee_.tid());
  try {
    if (event.ended()) return event;
    if (ProcessAddress(tracee_.GetRegisters().rip) != loop_) {
      tracee_.Detach();  // Another process has been given its id.
      return killed;
    }
    tracee_.SetRegisters(registers_);
    tracee_.SetSignalMask(signal_mask_);
    return event;
  } catch (const TraceeGone&) {
    return waiter.AnyNextOf(tracee_.tid());
  }
}

}  // namespace bastion::monitor
