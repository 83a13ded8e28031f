#include "metadata/rules/names.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "metadata/format/facts.h"

namespace bastion::rules {
namespace {

std::string NameAt(const facts::Location* where) { return StableName(LineOf(where).function); }

// A binding's place comes first, since it was recorded before the optimiser moved anything.
std::string SourceSiteOf(const Module& module, const facts::Site& site) {
  const facts::Binding* binding = BindingOf(module.facts(), &site);
  SourceLocation where = LineOf(binding != nullptr ? binding->where() : nullptr);
  if (where.line == 0 && Items(site.locations()).size() != 0)
    where = LineOf(site.locations()->Get(0));
  return where.line != 0 ? where.FileAndLine() : "";
}

bool HasSite(const Module& module, const std::string& written) {
  if (module.policy() == nullptr) return false;
  if (written.find(':') == std::string::npos) {
    const LinkAddress end(ParseNumber(written));
    return module.code().CallEndingAt(end) != nullptr ||
           module.code().SyscallEndingAt(end) != nullptr;
  }
  return module.facts() != nullptr &&
         std::ranges::any_of(AllSites(*module.facts()), [&](const facts::Site* site) {
           return NamesSite(written, SourceSiteOf(module, *site));
         });
}

void AddFunctionsOf(const Module& module, std::set<std::string>& names) {
  const auto add = [&](std::string_view symbol) { names.insert(StableName(Demangle(symbol))); };
  for (const code::Export& symbol : module.code().exports()) add(module.code().Text(symbol.name()));
  for (const FunctionSymbol& symbol : module.image().FunctionSymbols()) add(symbol.name);
  if (module.facts() == nullptr) return;
  for (const auto* function : Items(module.facts()->functions())) add(TextOf(function->symbol()));
  for (const auto* binding : Items(module.facts()->bindings())) {
    names.insert(NameAt(binding->where()));
  }
  for (const facts::Site* site : AllSites(*module.facts())) {
    for (const facts::Location* location : Items(site->locations())) names.insert(NameAt(location));
  }
}

Error NoSuchFunction(const std::string& where, const std::string& program, const std::string& name,
                     bool is_in_library) {
  const char* advice = is_in_library ? "for a library's function use within"
                                     : "bastion-policy template lists those that it has, and one "
                                       "in a plugin needs optional = true";
  return {ErrorKind::kDamaged,
          where + ": " + program + " has no function '" + name + "'; " + advice};
}

}  // namespace

std::string StableName(std::string_view function) {
  function = function.substr(0, function.find(" [clone "));
  // The parameters are the last thing in round brackets, which may nest.
  const size_t close = function.rfind(')');
  if (close == std::string_view::npos) return std::string(function.substr(0, function.find('.')));
  if (function.find("::", close) != std::string_view::npos) return std::string(function);
  int depth = 0;
  for (size_t i = close; i > 0; --i) {
    depth += static_cast<int>(function[i] == ')') - static_cast<int>(function[i] == '(');
    if (depth == 0) return std::string(function.substr(0, i));
  }
  return std::string(function);
}

EnclosingFunctions FunctionsAround(const Module& module, LinkAddress end) {
  EnclosingFunctions found;
  if (const facts::Site* site = module.SiteAt(end)) {
    for (const facts::Location* location : Items(site->locations())) {
      found.all.push_back(NameAt(location));
    }
    found.sites = {SourceSiteOf(module, *site)};
    if (const auto* binding = BindingOf(module.facts(), site))
      found.innermost = {NameAt(binding->where())};
  }
  if (const auto function = module.code().FunctionAt(end - 1)) {
    found.all.push_back(StableName(module.FunctionName(*function)));
    for (const code::Export& alias : module.code().exports()) {
      if (alias.target().index() != *function) continue;
      found.all.push_back(StableName(Demangle(module.code().Text(alias.name()))));
    }
  }
  found.sites.push_back(Hex(end.value()));
  std::erase(found.sites, "");
  std::erase(found.all, "");
  if (!found.all.empty()) found.innermost.push_back(found.all.front());
  return found;
}

bool NamesSite(std::string_view written, std::string_view site) {
  return site == written || site.ends_with("/" + std::string(written));
}

void RequireFunctions(const RuleSet& set, std::span<const ModulePtr> modules) {
  const std::filesystem::path program = ResolvedName(modules.front()->name());
  std::set<std::string> own;  // The functions of the modules that have a policy.
  std::set<std::string> all;
  // This is slow, so it waits until a rule names a function.
  const auto list_functions = [&] {
    for (const ModulePtr& module : modules) {
      AddFunctionsOf(*module, all);
      if (module->policy() != nullptr) AddFunctionsOf(*module, own);
    }
  };
  const auto require = [&](const Rule& rule, std::span<const std::string> names, bool must_be_own) {
    for (const std::string& name : names) {
      if (all.empty()) list_functions();
      if ((must_be_own ? own : all).contains(name)) continue;
      throw NoSuchFunction(set.Where(rule), program.filename(), name, all.contains(name));
    }
  };
  for (const Rule& rule : set.rules) {
    if (rule.optional || !rule.IsFor(program)) continue;
    require(rule, rule.functions, true);
    for (const std::string& site : rule.sites) {
      const auto has_it = [&](const ModulePtr& module) { return HasSite(*module, site); };
      if (std::ranges::any_of(modules, has_it)) continue;
      throw Error(ErrorKind::kDamaged, set.Where(rule) + ": " + program.filename().string() +
                                           " makes no call at " + site +
                                           "; the site may have moved in a new build");
    }
    require(rule, rule.within, false);
    require(rule, rule.except, false);
    for (const Condition& condition : rule.conditions) {
      if (const auto* test = std::get_if<DescriptorTest>(&condition.test)) {
        require(rule, test->functions, true);
      }
    }
  }
}

facts::Grade GradeOf(const facts::Argument& argument, const LoweredGrades& lowered) {
  const bool by_content = Items(argument.strings()).size() != 0;
  facts::Grade weakest = facts::Grade::Constant;
  for (const facts::Evidence* level :
       {by_content ? nullptr : argument.value(), argument.pointee(), argument.elements()}) {
    if (level == nullptr) continue;
    if (lowered.open_world && level->closed_world()) return facts::Grade::Unchecked;
    if ((ClassesOf(level) & lowered.classes).any())
      weakest = WeakerOf(weakest, facts::Grade::Partial);
    weakest = WeakerOf(weakest, level->grade());
  }
  return weakest;
}

std::string_view SlotFor(std::string_view parameter) {
  if (parameter == "command" || parameter == "arg") return "argv";
  return parameter == "address_length" ? "address" : parameter;
}

}  // namespace bastion::rules
