#include "monitor/stack/code_index.h"

#include <array>
#include <string_view>
#include <utility>

namespace bastion::monitor {

namespace {

using namespace std::string_view_literals;

// The signal trampoline that a handler returns to, in its two usual encodings:
// mov $SYS_rt_sigreturn, %rax (or %eax); syscall
constexpr std::array kSignalRestorers{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv,
                                      "\xb8\x0f\0\0\0\x0f\x05"sv};

bool HasCode(const ElfImage& image, LinkAddress address, std::string_view code) {
  const Bytes bytes = image.BytesFrom(address);
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .starts_with(code);
}

}  // namespace

const ArgumentSet& Place::DeadArguments() const {
  if (!known_dead_arguments) {
    known_dead_arguments =
        follows_syscall ? DeadArgumentsAfter(module(), *function, point.address) : ArgumentSet();
  }
  return *known_dead_arguments;
}

CodeIndex::CodeIndex(ModulePtr module)
    : module_(std::move(module)), unwind_table_(module_->image()) {}

Place CodeIndex::Describe(LinkAddress address, LinkAddress instruction) {
  const CodeMap& code = module_->code();
  Place place{{module_.get(), address}, code.FunctionAt(instruction)};
  if (!place.function) return place;
  place.facts = module_->FactsOf(*place.function);
  place.wrapper = module_->WrapperAt(*place.function);
  place.rule = unwind_table_.RuleAt(instruction);
  place.has_own_unwind_data = place.rule.has_value();
  if (!place.rule) {
    const code::FrameRule* derived = code.FrameRuleAt(instruction);
    if (derived != nullptr) place.rule.emplace(FrameLayout::FromCodeMap(*derived));
  }
  place.outermost = code.Has(*place.function, code::FunctionFlag::Outermost) ||
                    (place.rule && !place.rule->has_caller());
  return place;
}

const Place& CodeIndex::After(LinkAddress address) {
  const auto found = after_.find(address.value());
  if (found != after_.end()) return found->second;
  Place place = Describe(address, address - 1);
  place.follows_call = place.function && module_->code().CallEndingAt(address) != nullptr;
  place.follows_syscall = place.function && module_->code().SyscallEndingAt(address) != nullptr;
  for (const std::string_view restorer : kSignalRestorers) {
    place.returns_from_signal |= HasCode(module_->image(), address, restorer);
    place.ends_signal_return |= HasCode(module_->image(), address - restorer.size(), restorer);
  }
  if (place.follows_call) place.site = module_->SiteAt(address);
  return after_.emplace(address.value(), std::move(place)).first->second;
}

const Place& CodeIndex::At(LinkAddress address) {
  const auto found = at_.find(address.value());
  if (found != at_.end()) return found->second;
  return at_.emplace(address.value(), Describe(address, address)).first->second;
}

}  // namespace bastion::monitor
