// Paths and lengths live in the C++ library's containers, whose code is partly compiled into the
// program and partly in libstdc++.so, so that each half sees only some of the writes.
#include <algorithm>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

#include "check.h"

int main() {
  std::string name = "short";
  CREATE_AND_CHMOD(name.c_str(), 0600);
  name += "-and-now-too-long-for-the-inline-buffer";
  name.replace(0, 2, "SH").insert(3, 2, '_')[1] = 'h';
  CREATE_AND_CHMOD(name.c_str(), 0600);

  std::map<std::string, std::variant<size_t, std::string>> settings;
  std::istringstream input("gamma 8192 alpha 4096 beta 12288");
  for (size_t length = 0; input >> name >> length;) settings[name] = length;
  std::vector<std::pair<std::string, size_t>> jobs;
  jobs.reserve(1);
  for (auto& [key, value] : settings) {
    jobs.emplace_back(key, std::get<size_t>(value));
    value = (std::ostringstream() << key << '.' << jobs.size()).str();
    CREATE_AND_CHMOD(std::get<std::string>(value).c_str(), 0640);
  }
  std::sort(jobs.begin(), jobs.end(), std::greater<>());

  std::vector<std::future<size_t>> results;
  results.reserve(jobs.size());
  for (const auto& job : jobs) {
    const std::function<size_t()> task = [job] {
      CREATE_AND_CHMOD(job.first.c_str(), 0644);
      return job.second * 2;
    };
    results.push_back(std::async(std::launch::async, task));
  }
  for (auto& result : results) {
    const std::shared_ptr<size_t> length(new size_t(result.get()), [](const size_t* last) {
      MAP_AND_TOUCH(*last, PROT_READ);
      delete last;
    });
  }

  const std::filesystem::path folder = std::filesystem::current_path() / "folder";
  std::filesystem::create_directory(folder);
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
  const std::filesystem::path file = (folder / "file").replace_extension(".txt");
  CREATE_AND_CHMOD(file.c_str(), 0600);
  CHECK(std::filesystem::remove(folder));
  puts("ok");
  return 0;
}
