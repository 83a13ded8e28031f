#include "metadata/rules/typing_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "metadata/rules/patterns.h"

namespace bastion::rules {
namespace {

struct Lookalike {
  std::string_view character;  // In UTF-8.
  std::string_view code_point;
  std::string_view name;
  std::string_view remedy;
  bool is_usual_in_names = false;  // A file's name may well hold it.
};

constexpr std::string_view kUseStraightQuotes = "use straight quotes (\")";

// clang-format off
constexpr auto kLookalikes = std::to_array<Lookalike>({
    {"\u201c", "201C", "a curly quote", kUseStraightQuotes},
    {"\u201d", "201D", "a curly quote", kUseStraightQuotes},
    {"\u201e", "201E", "a curly quote", kUseStraightQuotes},
    {"\u2018", "2018", "a curly quote", kUseStraightQuotes},
    {"\u2019", "2019", "a curly quote", kUseStraightQuotes, true},
    {"\u00ab", "00AB", "an angle quote", kUseStraightQuotes, true},
    {"\uff02", "FF02", "a full-width quote", kUseStraightQuotes},
    {"\uff1d", "FF1D", "a full-width equals sign", "use =", true},
    {"\uff0c", "FF0C", "a full-width comma", "use a plain comma", true},
    {"\u00a0", "00A0", "a no-break space", "use a plain space"},
    {"\u202f", "202F", "a no-break space", "use a plain space"},
    {"\u3000", "3000", "a full-width space", "use a plain space", true},
    {"\u200b", "200B", "a zero-width space", "delete it"},
    {"\u200e", "200E", "an invisible direction mark", "delete it"},
    {"\u00ad", "00AD", "a soft hyphen", "delete it"},
    {"\ufeff", "FEFF", "a byte order mark", "delete it"}});
// clang-format on

bool HasText(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string Describe(const Lookalike& found) {
  return fmt::format("{} (U+{}); {}", found.name, found.code_point, found.remedy);
}

std::string SlipInValue(const std::string& value) {
  const std::string lower = LowerCase(value);
  if (lower == "true" || lower == "false") {
    return value == lower ? "" : "write " + lower + " in lower case";
  }
  if (value.size() > 1 && value[0] == '0' &&
      value.find_first_not_of("01234567") == std::string::npos) {
    return "write 0o" + value.substr(1) + " for an octal number";
  }
  if (lower == "yes" || lower == "no") return "write true or false";
  const bool is_bare = !value.empty() &&
                       (std::isalpha(static_cast<unsigned char>(value[0])) != 0 || value[0] == '/');
  return is_bare && !HasText(value, "\"") ? "text needs quotes: write \"" + value + "\"" : "";
}

}  // namespace

std::string SlipInLine(std::string_view line) {
  if (HasText(Trim(line), "\r")) return "lines end in a bare CR; save the file with LF or CRLF";
  if (Trim(line).starts_with("```")) return "the line is a Markdown code fence; remove it";
  line = line.substr(0, line.find('#'));
  for (const Lookalike& each : kLookalikes) {
    if (HasText(line, each.character)) return "the line has " + Describe(each);
  }
  const size_t sign = line.find_first_of("=:\"'");
  if (sign == std::string_view::npos) return {};
  if (line[sign] == ':') return "write = between a key and its value, not a colon";
  return line[sign] == '=' ? SlipInValue(Trim(line.substr(sign + 1))) : "";
}

std::string SlipInKey(std::string_view key) {
  std::string usual = LowerCase(Trim(key));
  std::ranges::replace_if(usual, [](char each) { return each == '-' || each == ' '; }, '_');
  if (usual == key) return {};
  const bool has_capitals = LowerCase(std::string(key)) != key;
  return fmt::format("keys {}: write '{}', not '{}'",
                     has_capitals ? "are in lower case" : "have only _ between words", usual, key);
}

std::string SlipInString(std::string_view value, std::string_view line) {
  for (const Lookalike& each : kLookalikes) {
    if (each.is_usual_in_names || !HasText(value, each.character)) continue;
    if (!HasText(line, each.character)) continue;
    return "'" + std::string(value) + "' has " + Describe(each) + ", or write \\u" +
           std::string(each.code_point) + " if it is meant";
  }
  return {};
}

}  // namespace bastion::rules
