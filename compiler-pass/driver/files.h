// Whole-file reads, and writes that appear completely or not at all.
#pragma once

#include <string>
#include <string_view>

namespace bastion::driver {

// These throw Error, with the path and the cause.
std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view bytes);

bool IsRegularFile(const std::string& path);

// The folder that holds the running program, with symbolic links resolved.
std::string OwnFolder();

// A path whose file is removed on the way out.
class ScratchFile {
 public:
  // A path that nothing else uses, under TMPDIR. There is no file yet.
  ScratchFile();
  explicit ScratchFile(std::string path);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  const std::string& path() const { return path_; }

 private:
  std::string private_folder_;
  std::string path_;
};

// An output that is made under another name, and gets its own only when it is complete.
class PendingOutput {
 public:
  explicit PendingOutput(const std::string& destination);

  const std::string& path() const { return scratch_.path(); }
  void Publish() const;

 private:
  std::string destination_;
  bool is_stream_;  // /dev/null, a pipe or "-": written to, never replaced.
  ScratchFile scratch_;
};

}  // namespace bastion::driver
