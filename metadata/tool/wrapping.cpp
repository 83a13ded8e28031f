#include "metadata/tool/wrapping.h"

#include <algorithm>
#include <string>

namespace bastion::tool {
namespace {

constexpr size_t kLineWidth = 100;

bool ContinuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// How much of a text that is longer than `room` goes on the first line.
size_t FirstLineSize(std::string_view text, size_t room) {
  const size_t space = text.rfind(' ', room);
  if (space != std::string_view::npos && space != 0) return space;
  const size_t separator = text.find_last_of("|/", room - 1);
  if (separator != std::string_view::npos && separator != 0) return separator + 1;
  while (room > 1 && ContinuesCharacter(text[room])) --room;
  return room;
}

}  // namespace

void PrintWrapped(std::ostream& out, std::string_view lead, std::string_view text,
                  size_t extra_indent) {
  const std::string indent(lead.size() + extra_indent, ' ');
  for (;; lead = indent) {
    const size_t room = kLineWidth - std::min(lead.size(), kLineWidth / 2);
    const size_t size = text.size() <= room ? text.size() : FirstLineSize(text, room);
    out << lead << text.substr(0, size) << '\n';
    text.remove_prefix(size);
    if (text.starts_with(' ')) text.remove_prefix(1);
    if (text.empty()) return;
  }
}

}  // namespace bastion::tool
