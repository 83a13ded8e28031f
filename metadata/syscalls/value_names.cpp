#include "metadata/syscalls/value_names.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <span>

#include "metadata/base/text.h"
#include "metadata/syscalls/syscall_names.h"

namespace bastion {
namespace {

struct NamedValue {
  std::string_view name;
  uint32_t value;
};

// A flag that includes another, as O_SYNC does O_DSYNC, comes before it.
#define NAMED(constant) {#constant, static_cast<uint32_t>(constant)}
// clang-format off
constexpr auto kAccessModes = std::to_array<NamedValue>({
    NAMED(O_RDONLY), NAMED(O_WRONLY), NAMED(O_RDWR)});
constexpr auto kOpenFlags = std::to_array<NamedValue>({
    NAMED(O_CREAT), NAMED(O_EXCL), NAMED(O_NOCTTY), NAMED(O_TRUNC), NAMED(O_APPEND),
    NAMED(O_NONBLOCK), NAMED(O_SYNC), NAMED(O_DSYNC), NAMED(O_ASYNC), NAMED(O_DIRECT),
    NAMED(O_TMPFILE), NAMED(O_DIRECTORY), NAMED(O_NOFOLLOW), NAMED(O_NOATIME), NAMED(O_CLOEXEC),
    NAMED(O_PATH)});
constexpr auto kNoProtection = std::to_array<NamedValue>({
    NAMED(PROT_NONE)});
constexpr auto kProtections = std::to_array<NamedValue>({
    NAMED(PROT_READ), NAMED(PROT_WRITE), NAMED(PROT_EXEC), NAMED(PROT_GROWSDOWN),
    NAMED(PROT_GROWSUP)});
constexpr auto kMapTypes = std::to_array<NamedValue>({
    NAMED(MAP_SHARED), NAMED(MAP_PRIVATE), NAMED(MAP_SHARED_VALIDATE)});
constexpr auto kMapFlags = std::to_array<NamedValue>({
    NAMED(MAP_FIXED), NAMED(MAP_ANONYMOUS), NAMED(MAP_32BIT), NAMED(MAP_GROWSDOWN),
    NAMED(MAP_DENYWRITE), NAMED(MAP_EXECUTABLE), NAMED(MAP_LOCKED), NAMED(MAP_NORESERVE),
    NAMED(MAP_POPULATE), NAMED(MAP_NONBLOCK), NAMED(MAP_STACK), NAMED(MAP_HUGETLB),
    NAMED(MAP_SYNC), NAMED(MAP_FIXED_NOREPLACE)});
constexpr auto kRemapFlags = std::to_array<NamedValue>({
    NAMED(MREMAP_MAYMOVE), NAMED(MREMAP_FIXED), NAMED(MREMAP_DONTUNMAP)});
constexpr auto kSocketDomains = std::to_array<NamedValue>({
    NAMED(AF_UNSPEC), NAMED(AF_UNIX), NAMED(AF_INET), NAMED(AF_INET6), NAMED(AF_NETLINK),
    NAMED(AF_PACKET), NAMED(AF_BLUETOOTH), NAMED(AF_ALG), NAMED(AF_VSOCK), NAMED(AF_XDP)});
constexpr auto kSocketTypes = std::to_array<NamedValue>({
    NAMED(SOCK_STREAM), NAMED(SOCK_DGRAM), NAMED(SOCK_RAW), NAMED(SOCK_RDM),
    NAMED(SOCK_SEQPACKET), NAMED(SOCK_PACKET)});
constexpr auto kSocketFlags = std::to_array<NamedValue>({
    NAMED(SOCK_NONBLOCK), NAMED(SOCK_CLOEXEC)});
constexpr auto kMessageFlags = std::to_array<NamedValue>({
    NAMED(MSG_OOB), NAMED(MSG_PEEK), NAMED(MSG_DONTROUTE), NAMED(MSG_TRUNC), NAMED(MSG_DONTWAIT),
    NAMED(MSG_EOR), NAMED(MSG_WAITALL), NAMED(MSG_CONFIRM), NAMED(MSG_ERRQUEUE),
    NAMED(MSG_NOSIGNAL), NAMED(MSG_MORE), NAMED(MSG_WAITFORONE), NAMED(MSG_ZEROCOPY),
    NAMED(MSG_FASTOPEN), NAMED(MSG_CMSG_CLOEXEC)});
constexpr auto kExitSignals = std::to_array<NamedValue>({
    NAMED(SIGCHLD)});
constexpr auto kCloneFlags = std::to_array<NamedValue>({
    NAMED(CLONE_VM), NAMED(CLONE_FS), NAMED(CLONE_FILES), NAMED(CLONE_SIGHAND),
    NAMED(CLONE_PIDFD), NAMED(CLONE_PTRACE), NAMED(CLONE_VFORK), NAMED(CLONE_PARENT),
    NAMED(CLONE_THREAD), NAMED(CLONE_NEWNS), NAMED(CLONE_SYSVSEM), NAMED(CLONE_SETTLS),
    NAMED(CLONE_PARENT_SETTID), NAMED(CLONE_CHILD_CLEARTID), NAMED(CLONE_UNTRACED),
    NAMED(CLONE_CHILD_SETTID), NAMED(CLONE_NEWCGROUP), NAMED(CLONE_NEWUTS), NAMED(CLONE_NEWIPC),
    NAMED(CLONE_NEWUSER), NAMED(CLONE_NEWPID), NAMED(CLONE_NEWNET), NAMED(CLONE_IO)});
constexpr auto kPathFlags = std::to_array<NamedValue>({
    NAMED(AT_SYMLINK_NOFOLLOW), NAMED(AT_EMPTY_PATH)});
constexpr auto kWorkingFolder = std::to_array<NamedValue>({
    NAMED(AT_FDCWD)});
constexpr auto kLoaderFlags = std::to_array<NamedValue>({
    NAMED(RTLD_LAZY), NAMED(RTLD_NOW), NAMED(RTLD_NOLOAD), NAMED(RTLD_DEEPBIND),
    NAMED(RTLD_GLOBAL), NAMED(RTLD_NODELETE)});
constexpr auto kTraceRequests = std::to_array<NamedValue>({
    NAMED(PTRACE_TRACEME), NAMED(PTRACE_PEEKTEXT), NAMED(PTRACE_PEEKDATA),
    NAMED(PTRACE_PEEKUSER), NAMED(PTRACE_POKETEXT), NAMED(PTRACE_POKEDATA),
    NAMED(PTRACE_POKEUSER), NAMED(PTRACE_CONT), NAMED(PTRACE_KILL), NAMED(PTRACE_SINGLESTEP),
    NAMED(PTRACE_GETREGS), NAMED(PTRACE_SETREGS), NAMED(PTRACE_ATTACH), NAMED(PTRACE_DETACH),
    NAMED(PTRACE_SYSCALL), NAMED(PTRACE_SETOPTIONS), NAMED(PTRACE_SEIZE), NAMED(PTRACE_INTERRUPT)});
// A rule may use these, but no value is shown with them.
constexpr auto kOtherNames = std::to_array<NamedValue>({
    NAMED(S_ISUID), NAMED(S_ISGID), NAMED(S_ISVTX), NAMED(S_IRWXU), NAMED(S_IRWXG), NAMED(S_IRWXO),
    NAMED(S_IRUSR), NAMED(S_IWUSR), NAMED(S_IXUSR), NAMED(S_IRGRP), NAMED(S_IWGRP), NAMED(S_IXGRP),
    NAMED(S_IROTH), NAMED(S_IWOTH), NAMED(S_IXOTH), NAMED(AT_REMOVEDIR),
    NAMED(IPPROTO_TCP), NAMED(IPPROTO_UDP), NAMED(IPPROTO_ICMP)});
// clang-format on
#undef NAMED

// How one parameter is written: one of `choices` in the bits of `choice_mask`, and then flags.
struct Notation {
  std::string_view call_prefix;
  std::string_view parameter;
  std::span<const NamedValue> flags;
  std::span<const NamedValue> choices;
  uint32_t choice_mask = UINT32_MAX;
};

constexpr uint32_t kSocketTypeMask = 0xf;

constexpr auto kNotations = std::to_array<Notation>({
    {"open", "flags", kOpenFlags, kAccessModes, O_ACCMODE},
    {"", "prot", kProtections, kNoProtection},
    {"mmap", "flags", kMapFlags, kMapTypes, MAP_TYPE},
    {"remap_file_pages", "flags", kMapFlags},
    {"mremap", "flags", kRemapFlags},
    {"socket", "domain", {}, kSocketDomains},
    {"socket", "type", kSocketFlags, kSocketTypes, kSocketTypeMask},
    {"accept4", "flags", kSocketFlags},
    {"send", "flags", kMessageFlags},
    {"recv", "flags", kMessageFlags},
    {"clone", "flags", kCloneFlags, kExitSignals, CSIGNAL},
    {"execveat", "flags", kPathFlags},
    {"fchmodat", "flags", kPathFlags},
    {"", "dirfd", {}, kWorkingFolder},
    {"dlopen", "flags", kLoaderFlags},
    {"ptrace", "request", {}, kTraceRequests},
});

std::optional<std::string> WriteIn(const Notation& notation, uint32_t value) {
  std::vector<std::string> parts;
  const auto choice =
      std::ranges::find(notation.choices, value & notation.choice_mask, &NamedValue::value);
  if (choice != notation.choices.end()) {
    parts.emplace_back(choice->name);
    value &= ~notation.choice_mask;
  }
  for (const NamedValue& flag : notation.flags) {
    if ((value & flag.value) != flag.value) continue;
    parts.emplace_back(flag.name);
    value &= ~flag.value;
  }
  if (parts.empty()) return std::nullopt;
  if (value != 0) parts.push_back(Hex(value));
  return Join(parts, "|");
}

}  // namespace

std::optional<std::string> SymbolicValue(std::string_view call, std::string_view parameter,
                                         uint64_t value) {
  const auto bits = static_cast<uint32_t>(value);  // The kernel reads an int for each of these.
  if (parameter == "mode") return fmt::format("0{:03o}", bits);
  if (parameter == "number" && bits < kSyscallLimit) return SyscallName(static_cast<int>(bits));
  const auto* const notation = std::ranges::find_if(kNotations, [&](const Notation& each) {
    return each.parameter == parameter && call.starts_with(each.call_prefix);
  });
  return notation != kNotations.end() ? WriteIn(*notation, bits) : std::nullopt;
}

std::optional<int32_t> ValueOfName(std::string_view name) {
  std::vector<std::span<const NamedValue>> tables{kOtherNames};
  for (const Notation& each : kNotations) tables.insert(tables.end(), {each.flags, each.choices});
  for (const std::span<const NamedValue> table : tables) {
    const auto found = std::ranges::find(table, name, &NamedValue::name);
    if (found != table.end()) return static_cast<int32_t>(found->value);
  }
  for (int signal = 1; name.starts_with("SIG") && signal <= SIGSYS; ++signal) {
    if (name.substr(3) == sigabbrev_np(signal)) return signal;
  }
  return std::nullopt;
}

std::string_view CallBehind(const Wrapper& wrapper, const SensitiveCall* raw_call) {
  if (wrapper.kind == WrapperKind::kLoader) return wrapper.name;
  if (wrapper.kind != WrapperKind::kRaw) return wrapper.routes.front().call->name;
  return raw_call != nullptr ? raw_call->name : "";
}

}  // namespace bastion
