#include "metadata/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "metadata/base/error.h"

namespace bastion {
namespace {

uint8_t* Map(size_t size, int protection, int flags, int fd) {
  void* address = mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) throw SystemError("cannot map it");
  return static_cast<uint8_t*>(address);
}

}  // namespace

void UniqueFd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

UniqueFd OpenForReading(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd) throw SystemError("cannot open " + path);
  return fd;
}

Pipe::Pipe(int flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), flags | O_CLOEXEC) != 0) throw SystemError("cannot make a pipe");
  reader.Reset(ends[0]);
  writer.Reset(ends[1]);
}

struct stat StatusOf(int fd) {
  struct stat status{};
  fstat(fd, &status);
  return status;
}

bool LeadsTo(const std::string& path, int fd) {
  struct stat named{};
  return stat(path.c_str(), &named) == 0 && IsSameFile(named, StatusOf(fd));
}

std::string ResolvedName(const std::string& path) {
  std::error_code problem;
  const auto real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, problem), problem);
  return problem ? path : real.string();
}

std::string ReadToEnd(int fd, const std::string& name, size_t limit) {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (bytes.size() <= limit) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block.data(), block.size()));
    if (count < 0) throw SystemError("cannot read " + name);
    if (count == 0) break;
    bytes.append(block.data(), count);
  }
  return bytes;
}

bool WriteAll(int fd, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written < 0) return false;
    bytes = bytes.subspan(written);
  }
  return true;
}

Mapping Mapping::OfFile(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) throw SystemError("cannot read it");
  if (!S_ISREG(status.st_mode)) throw Error(ErrorKind::kNotElf, "not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  return Mapping({Map(size, PROT_READ, MAP_PRIVATE, fd), size});
}

Mapping Mapping::CopyOf(std::span<const uint8_t> bytes) {
  return Filled(bytes.size(), [&](uint8_t* out) { std::memcpy(out, bytes.data(), bytes.size()); });
}

Mapping Mapping::Filled(size_t size, const std::function<void(uint8_t*)>& fill) {
  if (size == 0) return {};
  uint8_t* start =
      Map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
  Mapping mapping({start, size});
  fill(start);
  return mapping;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

}  // namespace bastion
