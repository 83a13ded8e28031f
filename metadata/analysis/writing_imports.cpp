#include "metadata/analysis/writing_imports.h"

#include <algorithm>
#include <array>

#include "metadata/analysis/dynamic_tables.h"

namespace bastion::analysis {
namespace {

// free is not among them: the entries of a block would outlast it, and meet its next user's data.
// clang-format off
constexpr auto kHarmlessImports = std::to_array<std::string_view>({
    "_ITM_deregisterTMCloneTable", "_ITM_registerTMCloneTable", "__gmon_start__",
    "__cxa_atexit", "__cxa_finalize", "__stack_chk_fail", "__tls_get_addr", "__errno_location",
    "__assert_fail", "abort", "exit", "_exit",
    "strlen", "strnlen", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "memcmp", "bcmp",
    "strchr", "strrchr", "strstr", "strspn", "strcspn", "memchr", "atoi", "atol",
    "tolower", "toupper", "__ctype_b_loc", "__ctype_tolower_loc", "__ctype_toupper_loc",
    "printf", "fprintf", "dprintf", "vprintf", "vfprintf", "__printf_chk", "__fprintf_chk",
    "puts", "fputs", "putchar", "putc", "fputc", "fwrite", "fflush", "perror",
    "syslog", "__syslog_chk", "write", "close",
    "malloc", "calloc", "strdup", "strndup",
    "getenv", "getpid", "getppid", "getuid", "geteuid", "getgid", "getegid", "sleep", "usleep"});
// clang-format on

}  // namespace

std::vector<std::string_view> FindWritingImports(const ElfImage& image) {
  std::vector<std::string_view> names;
  for (const DynamicSymbol& symbol : ReadDynamicTables(image).imports) {
    if (symbol.may_be_foreign_code && std::ranges::count(kHarmlessImports, symbol.name) == 0) {
      names.push_back(symbol.name);
    }
  }
  return names;
}

}  // namespace bastion::analysis
