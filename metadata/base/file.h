// Descriptors and mappings that own themselves.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>

namespace bastion {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.Release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~UniqueFd() { Reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Close-on-exec, and without waiting for the writer of a FIFO. Throws Error.
UniqueFd OpenForReading(const std::string& path);

struct Pipe {
  explicit Pipe(int flags = 0);  // Close-on-exec. Throws Error.

  UniqueFd reader;
  UniqueFd writer;
};

struct stat StatusOf(int fd);  // All zeros if it fails.
inline bool IsRegularFile(int fd) { return S_ISREG(StatusOf(fd).st_mode); }
inline bool IsSameFile(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}
// Whether the path now names this open file.
bool LeadsTo(const std::string& path, int fd);
// The absolute path, with every link resolved as far as the files exist.
std::string ResolvedName(const std::string& path);

// Reads to the end of the input, or until it has more than `limit` bytes. Throws Error, which
// mentions `name`.
std::string ReadToEnd(int fd, const std::string& name, size_t limit = SIZE_MAX);

// False, with errno set, if it fails.
[[nodiscard]] bool WriteAll(int fd, std::span<const uint8_t> bytes);

// Read-only bytes at a page-aligned address that stays the same when the object moves.
class Mapping {
 public:
  static Mapping OfFile(int fd);  // The whole of a regular file. Throws Error.
  static Mapping CopyOf(std::span<const uint8_t> bytes);
  static Mapping Filled(size_t size, const std::function<void(uint8_t*)>& fill);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<const uint8_t> bytes() const { return bytes_; }

 private:
  explicit Mapping(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  std::span<const uint8_t> bytes_;
};

}  // namespace bastion
