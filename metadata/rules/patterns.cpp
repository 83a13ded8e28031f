#include "metadata/rules/patterns.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>

#include "metadata/base/error.h"
#include "metadata/syscalls/value_names.h"

namespace bastion::rules {
namespace {

using Host = std::array<uint8_t, 16>;

constexpr Host kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr size_t kMappedSize = 12;

Error Bad(std::string_view text, const std::string& why) {
  return {ErrorKind::kDamaged, "'" + std::string(text) + "' " + why};
}

bool IsVersion4(const Host& host) {
  return std::equal(host.begin(), host.begin() + kMappedSize, kMappedPrefix.begin());
}

// The kernel's names for open files that have no path start with one of these and a colon.
constexpr auto kPathlessKinds = std::to_array<std::string_view>(
    {"pipe", "socket", "anon_inode", "cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"});

// `matched[i]` says whether the pattern so far matches the first i components.
bool MatchesPath(const std::string& pattern, std::span<const std::string> components) {
  std::vector<bool> matched(components.size() + 1);
  matched[0] = true;
  for (const std::string& part : Split(pattern, '/')) {
    if (part == "**") {
      std::fill(std::find(matched.begin(), matched.end(), true), matched.end(), true);
      continue;
    }
    for (size_t i = components.size(); i > 0; --i) {
      matched[i] = matched[i - 1] && fnmatch(part.c_str(), components[i - 1].c_str(), 0) == 0;
    }
    matched[0] = false;
  }
  return matched.back();
}

AddressTest::Network ParseNetwork(std::string_view whole, const std::string& text) {
  AddressTest::Network network;
  if (text == "*") return network;
  const size_t slash = text.find('/');
  const std::string host = Trim(text.substr(0, slash));
  network.host = kMappedPrefix;
  const bool is_v4 = inet_pton(AF_INET, host.c_str(), &network.host[kMappedSize]) == 1;
  if (!is_v4 && inet_pton(AF_INET6, host.c_str(), network.host.data()) != 1) {
    throw Bad(whole, "is not an address such as 10.0.0.0/8:80, [::1]:8000..8099 or unix:/run/*");
  }
  const uint64_t width = is_v4 ? 32 : 128;
  const uint64_t bits = slash == std::string::npos ? width : ParseNumber(text.substr(slash + 1));
  if (bits > width) throw Bad(whole, fmt::format("has a prefix of more than {} bits", width));
  network.bits = bits + 128 - width;
  return network;
}

bool Holds(const AddressTest::Network& network, const Endpoint& endpoint) {
  for (unsigned bit = 0; bit < network.bits; ++bit) {
    if (((network.host[bit / 8] ^ endpoint.host[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return network.ports.Admits(endpoint.port, UINT16_MAX);
}

}  // namespace

std::string Trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(kBlank) + 1 - first));
}

std::string LowerCase(std::string text) {
  for (char& character : text) character = std::tolower(static_cast<unsigned char>(character));
  return text;
}

uint64_t ParseNumber(std::string_view text) {
  uint64_t value = 0;
  for (const std::string& part : Split(text, '|')) {
    std::string word = Trim(part);
    if (const auto named = ValueOfName(word)) {
      value |= *named;
      continue;
    }
    if (word.starts_with("0o")) word.erase(1, 1);
    char* end = nullptr;
    errno = 0;
    value |= std::strtoull(word.c_str(), &end, 0);
    if (word.empty() || end != word.c_str() + word.size() || errno != 0) {
      throw Bad(Trim(part),
                "is neither a number nor an upper-case name such as O_RDONLY or PROT_EXEC");
    }
  }
  return value;
}

std::string ShowNumber(std::string_view parameter, int64_t value) {
  if (value > 7 && parameter == "mode") return fmt::format("0o{:o}", value);
  return value > UINT32_MAX || (value > 7 && parameter == "flags") ? Hex(value)
                                                                   : std::to_string(value);
}

void NumberTest::Add(std::string_view text) {
  // "1-5" is a range too, but a hyphen at the start is a minus sign.
  const std::string trimmed = Trim(text);
  const size_t dots = trimmed.find("..");
  const size_t gap = dots != std::string::npos ? dots : trimmed.find('-', 1);
  const uint64_t low = ParseNumber(trimmed.substr(0, gap));
  const uint64_t high =
      gap == std::string::npos ? low : ParseNumber(trimmed.substr(gap + (gap == dots ? 2 : 1)));
  if (high - low > INT64_MAX) throw Bad(text, "ends before it starts");
  spans.push_back({low, high});
}

bool NumberTest::Admits(uint64_t value, uint64_t mask) const {
  value &= mask;
  // The distance from the span's start is compared, so a span may run from below zero to above it.
  const auto holds = [&](const Span& span) {
    return ((value - span.low) & mask) <= span.high - span.low;
  };
  return (spans.empty() || std::ranges::any_of(spans, holds)) && (value & without) == 0 &&
         (with == 0 || (value & with) != 0);
}

void PathTest::Add(std::string_view pattern) {
  const std::string_view kind = pattern.substr(0, pattern.find(':'));
  const bool is_pathless = kind != pattern && std::ranges::count(kPathlessKinds, kind) != 0;
  if (!pattern.starts_with('/') && !is_pathless) {
    throw Bad(pattern, "must start with /, since it is compared with a resolved path");
  }
  const std::vector<std::string> parts = Split(pattern, '/');
  for (const std::string& part : std::span(parts).subspan(1)) {
    if ((part.empty() && pattern != "/") || part == "." || part == "..") {
      throw Bad(pattern,
                "can never match: a resolved path has no ., .., // or final /; "
                "FOLDER/** is all that is in a folder");
    }
    if (part != "**" && part.find("**") != std::string::npos) {
      throw Bad(pattern, "has ** within a name; write /**/* and then the rest of the name");
    }
  }
  patterns.emplace_back(pattern);
}

bool PathTest::Admits(std::string_view path) const {
  const std::vector<std::string> components = Split(path, '/');
  return std::ranges::any_of(patterns, [&](const std::string& each) {
    return each == "/**" || MatchesPath(each, components);
  });
}

bool TextTest::Admits(const std::string& text) const {
  return text.find('\0') == std::string::npos &&
         std::ranges::any_of(patterns, [&](const std::string& each) {
           return fnmatch(each.c_str(), text.c_str(), 0) == 0;
         });
}

Endpoint Endpoint::Of(Bytes address) {
  sockaddr_storage storage{};
  std::memcpy(&storage, address.data(), std::min(address.size(), sizeof storage));
  const Bytes padded = BytesOf(storage);
  Endpoint endpoint{storage.ss_family};
  endpoint.port = ntohs(ReadAt<sockaddr_in>(padded, 0)->sin_port);
  // bind and sendto treat AF_UNSPEC as AF_INET, so it means a disconnect only if it has no port.
  if (endpoint.family == AF_INET || (endpoint.family == AF_UNSPEC && endpoint.port != 0)) {
    endpoint.family = AF_INET6;
    endpoint.host = kMappedPrefix;
    std::memcpy(&endpoint.host[kMappedSize], &padded[offsetof(sockaddr_in, sin_addr)], 4);
  } else if (endpoint.family == AF_INET6) {
    endpoint.host = *ReadAt<Host>(padded, offsetof(sockaddr_in6, sin6_addr));
  } else if (endpoint.family == AF_UNIX && address.size() > sizeof(sa_family_t)) {
    endpoint.path.assign(address.begin() + sizeof(sa_family_t), address.end());
    const size_t end = endpoint.path[0] != '\0' ? endpoint.path.find('\0')
                                                : endpoint.path.find_last_not_of('\0') + 1;
    endpoint.path = endpoint.path.substr(0, std::max<size_t>(end, 1));
  }
  return endpoint;
}

std::string Endpoint::Text() const {
  if (family == AF_UNIX) return "unix:" + (path.starts_with('\0') ? "@" + path.substr(1) : path);
  if (family != AF_INET6) return "family:" + std::to_string(family);
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool is_v4 = IsVersion4(host);
  inet_ntop(is_v4 ? AF_INET : AF_INET6, &host[is_v4 ? kMappedSize : 0], text.data(), text.size());
  return is_v4 ? fmt::format("{}:{}", text.data(), port)
               : fmt::format("[{}]:{}", text.data(), port);
}

void AddressTest::Add(std::string_view text) {
  if (text.starts_with("unix:@")) return abstract_names.Add(text.substr(6));
  if (text.starts_with("unix:")) return paths.Add(Trim(text.substr(5)));
  if (text.starts_with("family:")) return families.Add(text.substr(7));
  // An IPv6 host needs brackets if a port follows.
  std::string host(text);
  std::erase_if(host, [](char character) { return character == '[' || character == ']'; });
  const size_t bracket = text.find(']');
  const bool has_port = bracket != std::string_view::npos
                            ? text.find(':', bracket) != std::string_view::npos
                            : std::ranges::count(text, ':') == 1;
  const size_t colon = has_port ? host.rfind(':') : host.size();
  Network network = ParseNetwork(text, Trim(host.substr(0, colon)));
  if (has_port && Trim(host.substr(colon + 1)) != "*") {
    network.ports.Add(host.substr(colon + 1));
    const NumberTest::Span ports = network.ports.spans.front();
    if (std::max(ports.low, ports.high) > UINT16_MAX) throw Bad(text, "has a port above 65535");
  }
  networks.push_back(std::move(network));
}

bool AddressTest::Admits(const Endpoint& endpoint) const {
  if (families.Admits(IsVersion4(endpoint.host) ? AF_INET : endpoint.family, UINT16_MAX))
    return true;
  if (endpoint.family == AF_UNIX) {
    return endpoint.path.starts_with('/') ? paths.Admits(endpoint.path)
                                          : abstract_names.Admits(endpoint.path.substr(
                                                std::min<size_t>(1, endpoint.path.size())));
  }
  return endpoint.family == AF_INET6 &&
         std::ranges::any_of(networks, [&](const Network& each) { return Holds(each, endpoint); });
}

}  // namespace bastion::rules
