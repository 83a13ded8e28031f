// Makes a thread that is stopped at a system call run another one first.
#pragma once

#include <cstdint>

#include "monitor/own_filters.h"
#include "monitor/syscall.h"
#include "monitor/tracee.h"
#include "monitor/waiter.h"

namespace bastion::monitor {

class Injector {
 public:
  // The thread must be at a seccomp stop, with these registers.
  Injector(Tracee tracee, const Registers& registers, const OwnFilters& filters, Waiter& waiter)
      : tracee_(tracee), registers_(registers), filters_(filters), waiter_(waiter) {}

  // Returns the call's result, with the thread stopped at its own call again. A call that the
  // program's own filter would not allow is not tried, and gives -EPERM. Throws TraceeGone.
  int64_t Run(const Syscall& call) const;

  Tracee tracee() const { return tracee_; }
  const Registers& registers() const { return registers_; }

 private:
  Tracee tracee_;
  const Registers& registers_;
  const OwnFilters& filters_;
  Waiter& waiter_;
};

}  // namespace bastion::monitor
