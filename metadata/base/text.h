// Formatting for messages, and taking text apart.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bastion {

std::string Hex(uint64_t value);                       // "0x1f"
std::string HexBytes(std::span<const uint8_t> bytes);  // "001f"

// The path's last component.
std::string BaseName(const std::string& path);
std::vector<std::string> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& items, std::string_view separator);

// Text from a program, with everything that a terminal would act on, and every byte that is not
// part of valid UTF-8, written as \xNN.
std::string Printable(std::string_view text);
// The same as a string in double quotes, as TOML and Graphviz read it.
std::string Quoted(std::string_view text);

// A C++ symbol as it was written in the source; any other symbol unchanged.
std::string Demangle(std::string_view symbol);

// An object's bytes, to join with others.
template <typename T>
std::string RawBytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace bastion
