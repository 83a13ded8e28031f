// Keeps text output within the width of a terminal.
#pragma once

#include <ostream>
#include <string_view>

namespace bastion::tool {

// Prints `lead` and `text` in lines of at most 100 columns. Lines break at spaces where they can,
// and go on below the start of `text`, further in by `extra_indent`.
void PrintWrapped(std::ostream& out, std::string_view lead, std::string_view text,
                  size_t extra_indent = 0);

}  // namespace bastion::tool
