#include "metadata/format/facts.h"

#include "metadata/base/error.h"
#include "metadata/base/text.h"
#include "runtime-lib/shadow_layout.h"

namespace bastion {
namespace {

void RequireInFacts(bool holds) {
  if (!holds) throw Error(ErrorKind::kDamaged, "its facts about the source are damaged");
}

void CheckGrades(const facts::WrapperUse& use) {
  for (const facts::Argument* argument : Items(use.arguments())) {
    for (const auto* level : {argument->value(), argument->pointee(), argument->elements()}) {
      RequireInFacts(level == nullptr || level->grade() <= facts::Grade::MAX);
    }
  }
}

void CheckExposed(const facts::ExposedMemory& memory, size_t exports) {
  RequireInFacts(memory.variable() <= exports);
  for (const uint32_t index : Items(memory.exports())) RequireInFacts(index < exports);
  RequireInFacts(Items(memory.offsets()).size() == Items(memory.strides()).size());
}

flatbuffers::Verifier VerifierOf(Bytes buffer) {
  // Tables may be shared, so the verifier needs a bound on its work; the default is too low.
  constexpr uint32_t kMaxDepth = 16;
  return {buffer.data(), buffer.size(), kMaxDepth, static_cast<uint32_t>(buffer.size())};
}

Bytes NestedSites(const facts::SourceFacts& facts) {
  return {facts.nested_sites()->data(), facts.nested_sites()->size()};
}

const auto& ListOfSites(const facts::SourceFacts& facts) {
  const auto* nested = facts.nested_sites();
  return Items((nested != nullptr ? facts::GetSourceFacts(nested->data()) : &facts)->sites());
}

// Verifies the way to the list of sites, but not where its entries lead.
void VerifyListOfSites(Bytes buffer) {
  flatbuffers::Verifier verifier = VerifierOf(buffer);
  RequireInFacts(verifier.VerifyOffset(0) != 0);
  const auto& root = *flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
  RequireInFacts(root.VerifyTableStart(verifier) &&
                 root.VerifyOffset(verifier, facts::SourceFacts::VT_SITES) &&
                 verifier.VerifyVector(facts::GetSourceFacts(buffer.data())->sites()));
}

}  // namespace

const facts::SourceFacts& VerifyFacts(Bytes buffer) {
  RequireInFacts(buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
                 reinterpret_cast<uintptr_t>(buffer.data()) % alignof(uint64_t) == 0);
  flatbuffers::Verifier verifier = VerifierOf(buffer);
  RequireInFacts(facts::VerifySourceFactsBuffer(verifier));
  const facts::SourceFacts& facts = *facts::GetSourceFacts(buffer.data());
  if (facts.nested_sites() != nullptr) VerifyListOfSites(NestedSites(facts));
  for (const facts::Binding* binding : Items(facts.bindings())) {
    for (const facts::WrapperUse* use : Items(binding->wrappers())) CheckGrades(*use);
  }
  RequireInFacts(facts.entries_version() == 0 || facts.entries_version() == SHADOW_ENTRIES_VERSION);
  for (const facts::ExposedMemory* memory : Items(facts.exposed())) {
    CheckExposed(*memory, Items(facts.exports()).size());
  }
  for (const uint32_t index : Items(facts.allocators()))
    RequireInFacts(index < Items(facts.exports()).size());
  return facts;
}

uint32_t SiteCount(const facts::SourceFacts& facts) { return ListOfSites(facts).size(); }

const facts::Site& SiteNumbered(const facts::SourceFacts& facts, uint32_t index) {
  const facts::Site* site = ListOfSites(facts).Get(index);
  RequireInFacts(facts.nested_sites() == nullptr ||
                 VerifierOf(NestedSites(facts)).VerifyTable(site));
  RequireInFacts(site->binding() <= Items(facts.bindings()).size());
  RequireInFacts(site->function() < Items(facts.functions()).size());
  return *site;
}

std::vector<const facts::Site*> AllSites(const facts::SourceFacts& facts) {
  std::vector<const facts::Site*> sites(SiteCount(facts));
  for (uint32_t index = 0; index < sites.size(); ++index)
    sites[index] = &SiteNumbered(facts, index);
  return sites;
}

const facts::Binding* BindingOf(const facts::SourceFacts* source, const facts::Site* site) {
  if (site == nullptr || site->binding() == 0) return nullptr;
  return source->bindings()->Get(site->binding() - 1);
}

unsigned ParameterCount(const facts::WrapperUse& use) {
  unsigned count = 0;
  for (const auto* each : Items(use.arguments())) count = std::max(count, each->parameter() + 1U);
  return count;
}

SourceLocation LineOf(const facts::Location* location) {
  if (location == nullptr) return {};
  return {Demangle(TextOf(location->function())), std::string(TextOf(location->file())),
          location->line()};
}

}  // namespace bastion
