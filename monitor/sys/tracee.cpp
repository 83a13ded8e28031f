#include "monitor/sys/tracee.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "metadata/base/error.h"

namespace bastion::monitor {
namespace {

// EXITKILL is what makes a dead monitor fail closed.
constexpr uint64_t kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                              PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                              PTRACE_O_TRACEEXEC;

const void* AsData(uint64_t value) { return reinterpret_cast<const void*>(value); }

bool Ptrace(long request, long tid, uint64_t address, const void* data) {
  return syscall(SYS_ptrace, request, tid, address, data) >= 0;
}

}  // namespace

std::string Tracee::ProcPath(std::string_view entry) const {
  return "/proc/" + std::to_string(tid_) + "/" + std::string(entry);
}

[[gnu::hot]] void Tracee::Request(int request, uint64_t address, const void* data) const {
  if (Ptrace(request, tid_, address, data)) return;
  if (errno == ESRCH) throw TraceeGone();
  throw SystemError("cannot trace process " + std::to_string(tid_));
}

void Tracee::Seize() const { Request(PTRACE_SEIZE, 0, AsData(kOptions)); }

ProcessAddress Tracee::ShadowStackPointer() const {
  constexpr uint64_t kShadowStackRegisters = 0x204;  // NT_X86_SHSTK
  uint64_t pointer = 0;
  iovec into{&pointer, sizeof pointer};
  Request(PTRACE_GETREGSET, kShadowStackRegisters, &into);
  return ProcessAddress(pointer);
}

void Tracee::TryInterrupt() const { Ptrace(PTRACE_INTERRUPT, tid_, 0, nullptr); }

bool Tracee::Peek(uint64_t address, uint64_t& word) const {
  return Ptrace(PTRACE_PEEKDATA, tid_, address, &word);
}

bool Tracee::Poke(uint64_t address, uint64_t word) const {
  return Ptrace(PTRACE_POKEDATA, tid_, address, AsData(word));
}

[[gnu::hot]] void Tracee::Resume(int request, int signal) const {
  Request(request, 0, AsData(signal));
}

}  // namespace bastion::monitor
