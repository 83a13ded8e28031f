#include "monitor/report/destinations.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <utility>

#include "metadata/base/error.h"
#include "metadata/base/file.h"
#include "metadata/base/text.h"
#include "monitor/sys/proc_files.h"

namespace bastion::monitor {
namespace {

constexpr int kAppendFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
constexpr mode_t kLogMode = 0640;  // A log quotes the program's data.
constexpr sockaddr_un kJournal{AF_UNIX, "/run/systemd/journal/socket"};

using SharedFd = std::shared_ptr<UniqueFd>;

SharedFd CopyOfStream(int fd) { return std::make_shared<UniqueFd>(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

// Returns 0 or an errno. `done` tells how much was written.
int WriteText(int fd, const std::string& text, size_t& done) {
  while (done < text.size()) {
    const ssize_t written = write(fd, &text[done], text.size() - done);
    if (written > 0) {
      done += written;
    } else if (written < 0 && errno == EAGAIN) {  // The program made the stream non-blocking.
      pollfd ready{fd, POLLOUT, 0};
      poll(&ready, 1, -1);
    } else if (written == 0 || errno != EINTR) {
      return written == 0 ? EIO : errno;
    }
  }
  return 0;
}

// A file never keeps half a line.
int AppendLine(int fd, const std::string& line) {
  size_t done = 0;
  const int error = WriteText(fd, line + "\n", done);
  if (error != 0 && done != 0) {
    const off_t end = lseek(fd, 0, SEEK_END);
    if (end > 0 && ftruncate(fd, end - done) != 0) return errno;
  }
  return error;
}

Destination ToStream(const SharedFd& stream) {
  return [stream](const std::string& line) {
    size_t done = 0;
    return WriteText(stream->get(), line + "\n", done);
  };
}

SharedFd OpenOutput(const char* what, const std::string& path, int flags, mode_t mode) {
  // A socket cannot be opened by name, not even as /dev/stdout.
  if (LeadsTo(path, STDOUT_FILENO) && !IsRegularFile(STDOUT_FILENO)) {
    return CopyOfStream(STDOUT_FILENO);
  }
  auto file = std::make_shared<UniqueFd>(open(path.c_str(), flags, mode));
  if (*file) return file;
  throw SystemError(fmt::format("cannot write the {} {}", what, path));
}

// The program may be able to write the log's folder. So a link, a pipe or a device that has taken
// the log's name is not used, and the lines go on to the old file.
void FollowRotation(const std::string& path, UniqueFd& file) {
  if (LeadsTo(path, file.get())) return;
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return;
  UniqueFd fresh(open(path.c_str(), kAppendFlags | O_NOFOLLOW | O_NONBLOCK, kLogMode));
  if (IsRegularFile(fresh.get()) && StatusOf(fresh.get()).st_nlink == 1 &&
      PathOf(fresh.get()) == path) {
    file = std::move(fresh);
  }
}

}  // namespace

bool IsErrorStream(const std::string& path) {
  return LeadsTo(path, STDERR_FILENO) && !IsRegularFile(STDERR_FILENO);
}

Destination ToStandardError() { return ToStream(CopyOfStream(STDERR_FILENO)); }

Destination ToSyslog() {
  return [](const std::string& line) {
    syslog(LOG_DAEMON | LOG_WARNING, "%s", line.c_str());
    return 0;
  };
}

Destination ToReportFile(const std::string& path) {
  const SharedFd file = OpenOutput("report", path, kAppendFlags | O_TRUNC, 0666);
  return [file](const std::string& line) { return AppendLine(file->get(), line); };
}

Destination ToLogFile(const std::string& path) {
  const SharedFd file = OpenOutput("log", path, kAppendFlags, kLogMode);
  if (!IsRegularFile(file->get())) return ToStream(file);
  return [file, resolved = PathOf(file->get())](const std::string& line) {
    FollowRotation(resolved, *file);
    return AppendLine(file->get(), line);
  };
}

Destination ToJournal() {
  const auto* address = reinterpret_cast<const sockaddr*>(&kJournal);
  const auto journal = std::make_shared<UniqueFd>(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!*journal || connect(journal->get(), address, sizeof kJournal) != 0) {
    throw SystemError(std::string("cannot reach the journal at ") + kJournal.sun_path);
  }
  // Each entry names the address again, since the journal may have been restarted.
  return [journal, address](const std::string& entry) {
    const ssize_t sent = TEMP_FAILURE_RETRY(
        sendto(journal->get(), entry.data(), entry.size(), MSG_NOSIGNAL, address, sizeof kJournal));
    return sent < 0 ? errno : 0;
  };
}

}  // namespace bastion::monitor
