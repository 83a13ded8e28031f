#include "compiler-pass/driver/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "compiler-pass/driver/command.h"

namespace bastion::driver {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void Fail(const std::string& action, const std::string& path) {
  throw Error("cannot " + action + " '" + path + "': " + std::strerror(errno));
}

void WriteAll(FILE* file, const std::string& path, std::string_view bytes) {
  if (file == nullptr || std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() ||
      std::fflush(file) != 0) {
    Fail("write", path);
  }
}

bool IsStream(const std::string& path) {
  return path == "-" || (access(path.c_str(), F_OK) == 0 && !IsRegularFile(path));
}

}  // namespace

std::string ReadFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) Fail("read", path);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) Fail("read", path);
  return bytes;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  WriteAll(File(std::fopen(path.c_str(), "wbe"), std::fclose).get(), path, bytes);
}

bool IsRegularFile(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string OwnFolder() {
  std::array<char, PATH_MAX> buffer{};
  if (realpath("/proc/self/exe", buffer.data()) == nullptr) Fail("resolve", "/proc/self/exe");
  const std::string path = buffer.data();
  return path.substr(0, path.rfind('/'));
}

ScratchFile::ScratchFile() {
  const char* folder = std::getenv("TMPDIR");
  private_folder_ = folder != nullptr && *folder != '\0' ? folder : "/tmp";
  private_folder_ += "/bastion-XXXXXX";
  if (mkdtemp(private_folder_.data()) == nullptr) Fail("create", private_folder_);
  path_ = private_folder_ + "/scratch";
}

ScratchFile::ScratchFile(std::string path) : path_(std::move(path)) { unlink(path_.c_str()); }

ScratchFile::~ScratchFile() {
  unlink(path_.c_str());
  if (!private_folder_.empty()) rmdir(private_folder_.c_str());
}

// The name is fixed because a linker can write it into the output, as its base version.
PendingOutput::PendingOutput(const std::string& destination)
    : destination_(destination),
      is_stream_(IsStream(destination)),
      scratch_(is_stream_ ? ScratchFile() : ScratchFile(destination + ".partial")) {}

void PendingOutput::Publish() const {
  if (destination_ == "-") {
    WriteAll(stdout, "standard output", ReadFile(path()));
  } else if (is_stream_) {
    WriteFile(destination_, ReadFile(path()));
  } else if (std::rename(path().c_str(), destination_.c_str()) != 0) {
    Fail("write", destination_);
  }
}

}  // namespace bastion::driver
