#include "monitor/rules/rule_arguments.h"

#include <elf.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

#include "metadata/base/error.h"
#include "metadata/base/whole_file.h"
#include "monitor/contexts/pointee_copies.h"
#include "monitor/rules/equivalent_calls.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

constexpr uint32_t kOpenEmptyPath = 1U << 26;  // O_EMPTYPATH, which only recent kernels have.
constexpr uint32_t kExecveCheck = 0x10000;     // AT_EXECVE_CHECK, likewise.

// What this kernel's open says to these flags and an empty path: EINVAL if it refuses the flags,
// EBADF if they let a path be empty, and otherwise ENOENT.
int ProbeOpen(uint32_t flags) {
  syscall(SYS_openat, -1, "", flags, 0);
  return errno;
}

// open ignores the bits and the mode that it has no use for, whereas openat2 refuses them.
open_how HowToOpen(uint32_t flags, uint32_t mode) {
  constexpr uint32_t kKnownFlags = 037777703;
  constexpr uint32_t kPathFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  flags &= (flags & O_PATH) != 0 ? kPathFlags : kKnownFlags;
  const bool creates = (flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))) != 0;
  return {flags, creates ? mode & ALLPERMS : 0, RESOLVE_NO_SYMLINKS};
}

// A container's seccomp filter may forbid openat2.
bool HasOpenat2() {
  static const bool has_it = syscall(SYS_openat2, -1, nullptr, nullptr, 0) < 0 && errno == EINVAL;
  return has_it;
}

bool IsInterpreted(int object) {
  if (!IsRegularFile(object)) return false;
  std::array<char, SELFMAG> magic{};
  return pread(Reopen(object, O_RDONLY).get(), magic.data(), magic.size(), 0) >= 0 &&
         std::string_view(magic.data(), magic.size()) != ELFMAG;
}

}  // namespace

bool RuledArguments::IsIn(int family) const { return rules::FamilyOf(family).calls[call_.number]; }

uint32_t RuledArguments::IntNamed(std::string_view parameter) const {
  const std::vector<uint64_t> values = rules::ValuesOf(call_.number, call_.arguments, parameter);
  return values.empty() ? 0 : values.front();
}

void RuledArguments::RequireReadable() const {
  if (ruled_.readable) return;
  throw Error(ErrorKind::kSystem, "the monitor may not read this process's memory");
}

std::optional<Pointee> RuledArguments::Read(std::string_view parameter) {
  RequireReadable();
  const auto position = rules::PositionOf(call_.number, parameter);
  if (!position || call_.arguments[*position] == 0) return std::nullopt;
  const std::span<const Parameter> all = rules::ParametersOf(call_.number);
  const uint8_t length = all[*position].length;
  return ReadPointee(ruled_.memory, all[*position], ProcessAddress(call_.arguments[*position]),
                     Narrow(all[length].shape, call_.arguments[length]));
}

// The kernel looks at the flags before the path.
int RuledArguments::ErrorInFlags() const {
  const uint32_t flags = IntNamed("flags");
  if (IsIn(SYS_open)) return ProbeOpen(flags) == EINVAL ? EINVAL : 0;
  const uint32_t known =
      AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | (IsIn(SYS_execve) ? kExecveCheck : 0);
  return (flags & ~known) != 0 ? EINVAL : 0;
}

ResolvedPath RuledArguments::FindFileByHandle() {
  RequireReadable();
  Memory& memory = ruled_.memory;
  const ProcessAddress address(call_.arguments[1]);
  const auto size = memory.Get<uint32_t>(address);
  if (size > MAX_HANDLE_SZ) return {EINVAL};
  handle_.resize(sizeof(file_handle) + size.value_or(0));
  if (!memory.Read(address, handle_.data(), handle_.size())) return {EFAULT};
  return ResolveHandle(ruled_.task.tracee, ruled_.window, static_cast<int>(IntNamed("dirfd")),
                       handle_);
}

ResolvedPath RuledArguments::FindFile() {
  if (call_.number == SYS_open_by_handle_at) return FindFileByHandle();
  const Tracee tracee = ruled_.task.tracee;
  if (rules::PositionOf(call_.number, "fd")) {
    const int fd = static_cast<int>(IntNamed("fd"));
    if (fd < 0 || (FlagsOfDescriptor(tracee, ruled_.window, fd) & O_PATH) != 0) return {EBADF};
    return ResolvePath(tracee, ruled_.window, {.folder = fd, .may_be_empty = true});
  }
  const std::optional<Pointee> text = Read("path");
  if (!text) return {EFAULT};
  const uint32_t flags = IntNamed("flags");
  PathRequest request{static_cast<int>(IntNamed("dirfd")), text->text()};
  if (IsIn(SYS_open)) {
    request.creates = (HowToOpen(flags, 0).flags & O_CREAT) != 0;
    request.follow_last = (flags & O_NOFOLLOW) == 0 && !(request.creates && (flags & O_EXCL) != 0);
    request.may_be_empty = (flags & kOpenEmptyPath) != 0 && ProbeOpen(flags) == EBADF;
  } else {
    request.follow_last = (flags & AT_SYMLINK_NOFOLLOW) == 0;
    request.may_be_empty = (flags & AT_EMPTY_PATH) != 0;
  }
  ResolvedPath found = ResolvePath(tracee, ruled_.window, request);
  // A search through folders tries many names. One that leads to nothing does no harm.
  if (found.error == 0 && !found.object && !request.creates) found.error = ENOENT;
  return found;
}

const ResolvedPath* RuledArguments::Path() {
  if (!path_) path_ = FindFile();
  return path_->error == 0 ? &*path_ : nullptr;
}

// Empty if the message has no address. Nothing if the kernel will refuse it.
std::optional<std::string> RuledArguments::AddressInMessage(ProcessAddress header) {
  Memory& memory = ruled_.memory;
  const auto message = memory.Get<msghdr>(header);
  if (!message) return std::nullopt;
  if (message->msg_name == nullptr || message->msg_namelen > INT_MAX) return "";
  // sendmsg cuts a long address short, whereas sendto refuses it.
  std::string bytes(std::min<size_t>(message->msg_namelen, sizeof(sockaddr_storage)), '\0');
  const ProcessAddress name(reinterpret_cast<uint64_t>(message->msg_name));
  if (!bytes.empty() && !memory.Read(name, bytes.data(), bytes.size())) return std::nullopt;
  return bytes;
}

std::vector<std::string> RuledArguments::AddressBytes() {
  RequireReadable();
  std::vector<std::string> addresses;
  if (const std::optional<Pointee> address = Read("address")) addresses.push_back(address->bytes);
  size_t messages = call_.number == SYS_sendmsg ? 1 : 0;
  if (call_.number == SYS_sendmmsg) messages = std::min<size_t>(IntNamed("count"), UIO_MAXIOV);
  for (size_t i = 0; i < messages; ++i) {
    auto address = AddressInMessage(ProcessAddress(call_.arguments[1] + (i * sizeof(mmsghdr))));
    if (address && !address->empty()) addresses.push_back(std::move(*address));
  }
  return addresses;
}

ResolvedPath RuledArguments::FindSocket(std::string path) const {
  const bool creates = call_.number == SYS_bind;
  // bind looks such a name up without the slash, and then fails whether or not it exists.
  const bool cannot_create = creates && path.ends_with('/');
  while (cannot_create && path.size() > 1 && path.ends_with('/')) path.pop_back();
  ResolvedPath found = ResolvePath(ruled_.task.tracee, ruled_.window, {AT_FDCWD, path, !creates});
  if (found.error != 0) return found;
  if (!found.object && (cannot_create || !creates)) found.error = ENOENT;
  if (found.object && cannot_create) found.error = EADDRINUSE;
  return found;
}

std::vector<rules::Endpoint> RuledArguments::Addresses() {
  std::vector<rules::Endpoint> endpoints;
  for (const std::string& bytes : AddressBytes()) {
    if (bytes.size() < sizeof(sa_family_t)) continue;
    rules::Endpoint endpoint = rules::Endpoint::Of(BytesOfText(bytes));
    if (!endpoint.path.empty() && endpoint.path[0] != '\0') {
      if (!path_ || call_.number == SYS_sendmmsg) path_ = FindSocket(endpoint.path);
      if (path_->error != 0) continue;
      endpoint.path = path_->name;
    }
    endpoints.push_back(std::move(endpoint));
  }
  read_address_ = true;
  return endpoints;
}

std::vector<std::string> RuledArguments::StringsOf(std::string_view parameter) {
  const std::optional<Pointee> vector = Read(parameter);
  return vector ? vector->texts() : std::vector<std::string>();
}

std::vector<uint64_t> RuledArguments::NumbersOf(const rules::Condition& condition) {
  if (condition.parameter.shape != Shape::kArray) {
    return NumbersIn(call_, condition.argument, ruled_.memory);
  }
  std::vector<uint64_t> numbers;
  const std::optional<Pointee> array = Read(condition.argument);
  for (size_t at = 0; array && at < array->bytes.size(); at += sizeof(uint32_t)) {
    numbers.push_back(ReadAt<uint32_t>(array->data(), at).value_or(0));
  }
  return numbers;
}

CallAction RuledArguments::Copies(std::string extra, Aim aim) const {
  const PointeeCopies copies(call_, rules::ParametersOf(call_.number), ruled_.memory);
  if (copies.empty() && extra.empty()) return {};
  const uint64_t start = WholeWords(copies.size());
  const uint64_t size = start + extra.size();
  return {.size = size,
          .place = [copies, start, extra = std::move(extra), aim = std::move(aim)](
                       ProcessAddress room, Syscall& call) {
            std::vector<uint8_t> bytes = copies.PlaceAt(room, call);
            bytes.resize(start);
            bytes.insert(bytes.end(), extra.begin(), extra.end());
            if (aim) aim(room.value() + start, &bytes[start], call);
            return bytes;
          }};
}

CallAction RuledArguments::WithPath(const std::string& path) const {
  return Copies(path + '\0',
                [position = *rules::PositionOf(call_.number, "path")](
                    uint64_t at, uint8_t*, Syscall& call) { call.arguments[position] = at; });
}

// The kernel is given the resolved name, and told to follow no link in it.
CallAction RuledArguments::Open(const NameCheck& admits) {
  Task& task = ruled_.task;
  const open_how how = HowToOpen(IntNamed("flags"), IntNamed("mode"));
  const auto folder = static_cast<uint64_t>(static_cast<int>(IntNamed("dirfd")));
  const bool may_pin =
      HasOpenat2() && task.process->program_filters.Allow({SYS_openat2, {folder, 0, 0, sizeof how}},
                                                          ruled_.instruction_pointer);
  CallAction action;
  if (call_.number == SYS_open_by_handle_at) {
    action = Copies(handle_, [](uint64_t at, uint8_t*, Syscall& call) { call.arguments[1] = at; });
  } else if (may_pin && !path_->has_links) {
    action = Copies(RawBytes(how) + path_->spelling + '\0',
                    [folder](uint64_t at, uint8_t*, Syscall& call) {
                      call = {SYS_openat2, {folder, at + sizeof how, at, sizeof how}};
                    });
    if (path_->spelling.starts_with('/')) return action;
  } else {
    action = WithPath(path_->spelling);
  }
  if ((path_->is_too_long || (!may_pin && handle_.empty())) &&
      (how.flags & (O_CREAT | O_TRUNC)) != 0) {
    open_race_ = may_pin ? "its resolved path is too long" : "a seccomp filter forbids openat2";
    open_race_ += ", so a link put in its path now would be followed";
  }
  // The name could not be pinned, so the opened file is matched again before the thread can use it.
  if ((how.flags & O_TMPFILE) == O_TMPFILE) return action;
  action.on_success = [&enforcer = ruled_.enforcer, &task, admits,
                       number = call_.number](uint64_t fd) {
    const UniqueFd file = OpenTaskEntry(task.tracee, nullptr, "fd/" + std::to_string(fd), O_PATH);
    const std::string name = NameForRules(file.get(), task.process->pid);
    if (!file || admits(name)) return;
    enforcer.Enforce(task, SyscallName(number),
                     {"rules", Verdict::Violation("its path was switched to " + name)}, nullptr);
  };
  return action;
}

// An ELF program keeps the name that it was called by, and is matched again once it is loaded. A
// script is opened a second time by its interpreter, so it is given a name without links.
CallAction RuledArguments::Exec(const NameCheck& admits) {
  // The kernel refuses a script that its interpreter would have to find through a descriptor that
  // the exec closes. A resolved name would hide that.
  const int folder = static_cast<int>(IntNamed("dirfd"));
  const bool loses_folder =
      folder != AT_FDCWD && !Read("path").value().bytes.starts_with('/') &&
      (FlagsOfDescriptor(ruled_.task.tracee, ruled_.window, folder) & O_CLOEXEC) != 0;
  if (loses_folder || !IsInterpreted(path_->object.get())) {
    ruled_.task.process->rules.execs[ruled_.task.tracee.tid()] = admits;
    return Copies();
  }
  return path_->spelling.empty() ? Copies() : WithPath(path_->spelling);
}

// No form of chmod can refuse links in the middle of a path, so the monitor itself changes the very
// file that it has looked at, with the thread's rights.
CallAction RuledArguments::ChangeMode() {
  if (!path_->object || S_ISLNK(StatusOf(path_->object.get()).st_mode))
    return {.result = -EOPNOTSUPP};
  const std::string file = OwnDescriptorPath(path_->object.get());
  const std::optional<Pointee> name = ruled_.readable ? Read("name") : std::nullopt;
  const std::optional<Pointee> list = name ? Read("value") : std::nullopt;
  const BorrowedCredentials rights(path_->credentials);
  int result = 0;
  if (!name) {
    result = chmod(file.c_str(), IntNamed("mode"));
  } else if (!rules::PositionOf(call_.number, "value")) {
    result = removexattr(file.c_str(), name->bytes.c_str());
  } else {
    // With a list that could not be read, the kernel gives the error that the thread would get.
    result = setxattr(file.c_str(), name->bytes.c_str(), list ? list->bytes.data() : nullptr,
                      call_.arguments[3], static_cast<int>(IntNamed("xattr_flags")));
  }
  return {.result = result == 0 ? 0 : -errno};
}

CallAction RuledArguments::WithAddress() {
  const std::vector<std::string> addresses = AddressBytes();
  // The kernel writes into sendmmsg's array, so it cannot be given a read-only copy. EOPNOTSUPP is
  // what it answers when Fast Open is switched off, and callers then use connect.
  if (call_.number == SYS_sendmmsg) {
    if ((IntNamed("flags") & MSG_FASTOPEN) != 0) return {.result = -EOPNOTSUPP};
    if (!addresses.empty())
      open_race_ = "the addresses of sendmmsg could be changed after the check";
    return {};
  }
  if (path_ && path_->error != 0) return {.result = -path_->error};
  std::string address = addresses.empty() ? "" : addresses.front();
  // A socket is known by the name that it was bound to, so a name with no link in it is kept.
  if (path_ && path_->followed_links) {
    if (path_->is_too_long || path_->spelling.size() >= sizeof(sockaddr_un::sun_path)) {
      open_race_ = "the socket's resolved path is too long to give to the kernel";
    } else {
      address = RawBytes(sa_family_t{AF_UNIX}) + path_->spelling;
    }
  }
  if (call_.number == SYS_sendmsg) {
    const ProcessAddress header(call_.arguments[1]);
    if (!AddressInMessage(header)) return {.result = -EFAULT};
    msghdr message = *ruled_.memory.Get<msghdr>(header);
    if (message.msg_namelen <= INT_MAX) message.msg_namelen = address.size();
    return Copies(RawBytes(message) + address,
                  [message](uint64_t at, uint8_t* extra, Syscall& call) {
                    const uint64_t name = message.msg_name != nullptr ? at + sizeof message : 0;
                    std::memcpy(extra + offsetof(msghdr, msg_name), &name, sizeof name);
                    call.arguments[1] = at;
                  });
  }
  if (address.empty()) return Copies();
  return Copies(address, [position = *rules::PositionOf(call_.number, "address"),
                          size = address.size()](uint64_t at, uint8_t*, Syscall& call) {
    call.arguments[position] = at;
    call.arguments[position + 1] = size;
  });
}

CallAction RuledArguments::HandOver(const std::vector<const rules::PathTest*>& tests) {
  if (read_address_) return WithAddress();
  if (!path_ || tests.empty()) return Copies();
  if (path_->error != 0 || IsIn(SYS_chmod)) {
    const int error = ErrorInFlags();
    if (error != 0 || path_->error != 0) return {.result = error != 0 ? -error : -path_->error};
    return ChangeMode();
  }
  const NameCheck admits = [tests, checked = path_->name](const std::string& name) {
    // The kernel gives no name for a file that is deeper than PATH_MAX.
    return name == checked + " (deleted)" || (name.empty() && checked.size() >= PATH_MAX) ||
           std::ranges::all_of(tests, [&](const auto* test) { return test->Admits(name); });
  };
  return IsIn(SYS_open) ? Open(admits) : Exec(admits);
}

}  // namespace bastion::monitor
