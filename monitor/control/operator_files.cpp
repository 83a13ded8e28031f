#include "monitor/control/operator_files.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "metadata/base/text.h"
#include "metadata/base/whole_file.h"
#include "metadata/rules/warnings.h"
#include "monitor/sys/exit_status.h"

namespace bastion::monitor {
namespace {

// Reading a pipe again would find it empty, or wait for ever.
void RequireRereadable(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {
    throw Failure(path + " is not a regular file, so it cannot be read again");
  }
}

// A process that runs an earlier release of a program stays under that program's rules.
void KeepResolvedPrograms(const rules::RuleSet& old, rules::RuleSet& fresh) {
  std::map<std::string, std::set<std::string>> files;
  for (const rules::Rule& rule : old.rules) {
    for (const rules::ProgramName& program : rule.programs) {
      files[program.text].insert(program.files.begin(), program.files.end());
    }
  }
  for (rules::Rule& rule : fresh.rules) {
    for (rules::ProgramName& program : rule.programs) {
      program.files.insert(files[program.text].begin(), files[program.text].end());
    }
  }
}

}  // namespace

OperatorFiles OperatorFiles::Read(const Options& options) {
  OperatorFiles files;
  for (const std::string& path : options.keys) files.keys.push_back(PublicKey::Read(path));
  if (options.rules) files.rules = ReadText(*options.rules, rules::kMaxRulesFile);
  return files;
}

PolicyStore OperatorFiles::ReadPolicies(const Options& options) const {
  return PolicyStore(options.policies, keys, !options.refuse_unprotected_exec);
}

std::optional<rules::RuleSet> OperatorFiles::ParseRules(const Options& options) const {
  if (!options.rules) return std::nullopt;
  return rules::RuleSet::Parse(rules, *options.rules);
}

// Policies are signed, but rules and keys are not, and the program may have been able to rewrite
// them. The message leaves the digest out, since that would invite pasting the attacker's.
void Reloader::RequireAcceptance(const OperatorFiles& fresh,
                                 std::span<const std::string> accepted) const {
  const auto is_accepted = [&](const std::string& text) {
    return std::ranges::count(accepted, HexBytes(DigestOfFile(BytesOfText(text)))) != 0;
  };
  const auto require = [&](const std::string& path, const std::string& text) {
    if (is_accepted(text) || is_accepted("\xef\xbb\xbf" + text)) return;  // A byte order mark.
    throw Failure(path +
                  " has changed, and --key is in force; give --accept what `b2sum -l 256` prints "
                  "for a copy that you trust");
  };
  for (size_t i = 0; i < fresh.keys.size(); ++i) {
    if (fresh.keys[i] != in_force_.keys[i]) require(options_.keys[i], fresh.keys[i].Text());
  }
  if (fresh.rules != in_force_.rules) require(*options_.rules, fresh.rules);
}

// A seccomp filter cannot be replaced, so new rules can see only the calls that already stop.
void Reloader::RequireFilterToFollow(const Session& session, const rules::RuleSet& set) const {
  const SyscallSet unseen = ((set.sensitive | (set.calls & ~session.filter.ruled)) & unchecked_) |
                            (set.calls & session.filter.fast_calls);
  if (unseen.any()) {
    throw Failure(set.path + ": the installed filter does not stop " +
                  Join(SyscallNames(unseen), ", ") + "; these rules need a restart");
  }
  // The monitor cannot move into the background later, to outlive the server.
  if (!set.leave_alone.empty() && !can_outlive_server_) {
    throw Failure(set.path + ": a first leave_alone needs a restart, or --same-pid");
  }
  if (set.tracks_descriptors && !session.rules->set().tracks_descriptors) {
    throw Failure(set.path +
                  ": the sources of the descriptors that are already open were not recorded; a "
                  "first rule about them needs a restart");
  }
}

std::string Reloader::Reload(TracerJobs& jobs, std::span<const std::string> accepted) {
  std::ranges::for_each(options_.keys, RequireRereadable);
  std::ranges::for_each(options_.policies, RequireRereadable);
  if (options_.rules) RequireRereadable(*options_.rules);
  OperatorFiles fresh = OperatorFiles::Read(options_);
  if (!fresh.keys.empty()) RequireAcceptance(fresh, accepted);
  PolicyStore policies = fresh.ReadPolicies(options_);
  std::optional<rules::RuleSet> set;
  if (fresh.rules != in_force_.rules) set = fresh.ParseRules(options_);

  std::string warnings;
  jobs.Run([&](Session& session) {
    if (set) {
      rules::RequireFunctions(*set, graph_->modules());
      RequireFilterToFollow(session, *set);
      for (const std::string& warning :
           rules::ProgramWarnings(*set, {graph_->program().name(), graph_->reachable_syscalls()})) {
        warnings += warning + "\n";
      }
      KeepResolvedPrograms(session.rules->set(), *set);
      session.filter.ruled |= set->calls;
      ++session.reloads;
      session.retired_rules.push_back(std::move(*session.rules));
      session.rules.emplace(std::move(*set));
    }
    session.modules.ReplacePolicies(std::move(policies));
  });
  in_force_ = std::move(fresh);
  return warnings;
}

}  // namespace bastion::monitor
