// Sees to it that the origin context covers the calls that are not watched.
//
// Where the libraries lie is known only once the loader has mapped them. Until then the monitor
// stops the program at the entry of every call; then it adds a filter that knows the addresses.
#pragma once

#include "monitor/injector.h"
#include "monitor/session.h"

namespace bastion::monitor {

// As a process starts a new program.
void RestartOriginWatch(const Session& session, Process& process);

// At the entry of a call, while Process::steps_for_origin. False if the task has been killed.
bool CheckOriginAtEntry(Session& session, Task& task, const ptrace_syscall_info& info);

// At a seccomp stop, for a call that only this context has to judge.
bool CheckOriginAlone(Session& session, Task& task, const Registers& registers);

// At any seccomp stop of a protected program; `origin` is the module that makes the call.
void OfferOriginFilter(Session& session, Task& task, const Module* origin,
                       const Injector& injector);

}  // namespace bastion::monitor
