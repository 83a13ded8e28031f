#include "monitor/sys/process_memory.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "monitor/sys/proc_files.h"

namespace bastion::monitor {

bool ProcessMemory::secured() const {
  static const bool privileged = HasCapability(CAP_SYS_PTRACE);
  return file_ || (privileged && !direct_reads_refused_);
}

bool ProcessMemory::Secure() {
  if (!secured()) file_ = OpenProcFile(tracee_, "mem", O_RDWR);
  return secured();
}

[[gnu::hot]] size_t ProcessMemory::Fetch(std::span<const ProcessRange> ranges, uint8_t* out) {
  std::array<iovec, 16> remote;
  ranges = ranges.first(std::min(ranges.size(), remote.size()));
  size_t count = 0;
  if (!direct_reads_refused_) {
    iovec local{out, 0};
    for (size_t i = 0; i < ranges.size(); ++i) {
      remote[i] = {reinterpret_cast<void*>(ranges[i].start.value()), ranges[i].size};
      local.iov_len += ranges[i].size;
    }
    ssize_t read = process_vm_readv(tracee_.tid(), &local, 1, remote.data(), ranges.size(), 0);
    if (read < 0 && errno == ESRCH) throw TraceeGone();
    if (read >= 0 || errno == EFAULT) {
      while (count < ranges.size() && (read -= ranges[count].size) >= 0) ++count;
      return count;
    }
    direct_reads_refused_ = true;
    Secure();
  }
  while (count < ranges.size() && FetchSlowly(ranges[count], out)) out += ranges[count++].size;
  return count;
}

bool ProcessMemory::FetchSlowly(ProcessRange range, uint8_t* out) const {
  if (file_) {
    return pread(file_.get(), out, range.size, range.start.value()) ==
           static_cast<ssize_t>(range.size);
  }
  for (uint64_t done = 0; done < range.size;) {
    const uint64_t address = range.start.value() + done;
    uint64_t word = 0;
    if (!tracee_.Peek(address - (address % 8), word)) return false;
    word >>= 8 * (address % 8);
    const uint64_t size = std::min(8 - (address % 8), range.size - done);
    std::memcpy(out + done, &word, size);
    done += size;
  }
  return true;
}

bool ProcessMemory::Write(ProcessAddress address, std::span<const uint8_t> bytes) {
  if (!file_) file_ = OpenProcFile(tracee_, "mem", O_RDWR);
  if (file_ && pwrite(file_.get(), bytes.data(), bytes.size(), address.value()) ==
                   static_cast<ssize_t>(bytes.size())) {
    return true;
  }
  for (size_t done = 0; done < bytes.size(); done += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[done], std::min<size_t>(8, bytes.size() - done));
    if (!tracee_.Poke(address.value() + done, word)) return false;
  }
  return true;
}

}  // namespace bastion::monitor
