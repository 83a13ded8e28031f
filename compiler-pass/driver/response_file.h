// Response files: an argument "@FILE" stands for the words in FILE.
#pragma once

#include <string>
#include <string_view>

#include "compiler-pass/driver/command.h"

namespace bastion::driver {

// Splits as clang and lld do: at white space, outside quotes and unless after a backslash.
Arguments SplitWords(std::string_view text);

// The inverse of SplitWords.
std::string JoinWords(const Arguments& words);

// Replaces each "@FILE" by its words, recursively. A word that names no file stays as it is.
Arguments ExpandResponseFiles(const Arguments& arguments);

}  // namespace bastion::driver
