#include "metadata/rules/families.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

namespace bastion::rules {
namespace {

constexpr std::array<std::string_view, 6> kWords{"arg1", "arg2", "arg3", "arg4", "arg5", "arg6"};

// The first of each gives the family its name.
std::vector<std::string_view> KinOf(std::string_view call) {
  static const std::vector<std::vector<std::string_view>> kFamilies{
      {"open", "openat", "creat", "openat2"},
      {"chmod", "fchmod", "fchmodat", "fchmodat2"},
      {"execve", "execveat"},
      {"clone", "clone3", "fork", "vfork"},
      {"mprotect", "pkey_mprotect"},
      {"accept", "accept4"}};
  for (const auto& family : kFamilies) {
    if (std::ranges::count(family, call) != 0) return family;
  }
  return {call};
}

Family MakeFamily(int number) {
  const SensitiveCall* described = FindSensitiveCall(number);
  if (described == nullptr) {
    Family family{SyscallName(number), SyscallSet().set(number)};
    for (const std::string_view word : kWords) family.parameters.push_back({word, Shape::kWord});
    return family;
  }
  const std::vector<std::string_view> kin = KinOf(described->name);
  Family family{std::string(kin.front())};
  for (const std::string_view name : kin) {
    const SensitiveCall& call = *FindSensitiveCall(name);
    family.calls.set(call.number);
    // These two keep their flags in a struct. Under a rule they fail, and callers fall back.
    if (call.number == SYS_openat2 || call.number == SYS_clone3) continue;
    for (const Parameter& parameter : call.parameters) {
      if (IsGraded(parameter.shape) && family.Find(parameter.name) == nullptr) {
        family.parameters.push_back(parameter);
      }
    }
  }
  return family;
}

}  // namespace

const Parameter* Family::Find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  return found == parameters.end() ? nullptr : &*found;
}

const Family& FamilyOf(int number) {
  static std::map<int, Family> families;
  const auto found = families.find(number);
  if (found != families.end()) return found->second;
  return families.emplace(number, MakeFamily(number)).first->second;
}

bool MakesDescriptor(int number) {
  return number == SYS_socket || FamilyOf(SYS_open).calls[number] ||
         FamilyOf(SYS_accept).calls[number];
}

std::optional<unsigned> PositionOf(int number, std::string_view parameter) {
  const SensitiveCall* call = FindSensitiveCall(number);
  const size_t count = call != nullptr ? call->parameters.size() : kWords.size();
  for (unsigned i = 0; i < count; ++i) {
    if ((call != nullptr ? call->parameters[i].name : kWords[i]) == parameter) return i;
  }
  return std::nullopt;
}

std::optional<uint64_t> ImpliedValue(int number, std::string_view parameter) {
  if (parameter == "dirfd") return static_cast<uint32_t>(AT_FDCWD);
  if (parameter != "flags") return std::nullopt;
  switch (number) {
    case SYS_creat:
      return O_CREAT | O_WRONLY | O_TRUNC;
    case SYS_fork:
      return SIGCHLD;
    case SYS_vfork:
      return CLONE_VM | CLONE_VFORK | SIGCHLD;
    default:
      return 0;
  }
}

}  // namespace bastion::rules
