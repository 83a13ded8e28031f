// What the subcommands print.
#pragma once

#include <ostream>
#include <span>
#include <string_view>

#include "metadata/tool/permissions.h"
#include "metadata/tool/sites.h"
#include "metadata/tool/statistics.h"

namespace bastion::tool {

void ShowAsText(const ProgramGraph& graph, std::span<const SensitiveSite> sites, bool with_files,
                std::ostream& out);
void ShowAsJson(const ProgramGraph& graph, std::span<const SensitiveSite> sites, std::ostream& out);

void StatsAsText(const Module& program, const Statistics& statistics, std::ostream& out);
void StatsAsJson(const Module& program, const Statistics& statistics, std::ostream& out);

void DiffAsText(const Difference& difference, std::ostream& out);
void DiffAsJson(const Difference& difference, std::ostream& out);

// The `linux.seccomp` object of the OCI runtime specification.
void WriteOciProfile(std::span<const std::string> allowed, std::ostream& out);

inline std::string_view NameOf(MapSource source) {
  if (source == MapSource::kOwnPolicy) return "own policy";
  if (source == MapSource::kDerivedPolicy) return "derived policy";
  return source == MapSource::kProgramPolicy ? "embedded map" : "analysed at launch";
}

// The narrowest named set that holds a call; empty if none does.
inline std::string_view SetOf(const SensitiveCall* call) {
  if (call == nullptr) return "";
  if (call->group == CallGroup::kPaper) return "@paper";
  return call->group == CallGroup::kDefault ? "@default" : "@files";
}

}  // namespace bastion::tool
