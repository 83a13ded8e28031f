#include "metadata/analysis/analyse.h"

#include <algorithm>
#include <unordered_map>

#include "metadata/analysis/arrivals.h"
#include "metadata/analysis/call_values.h"
#include "metadata/analysis/frame_rules.h"
#include "metadata/base/error.h"
#include "metadata/format/code_map.h"
#include "metadata/format/policy.h"

namespace bastion::analysis {
namespace {

class MapWriter {
 public:
  explicit MapWriter(const DecodedModule& module)
      : module_(module), base_(module.binary.code.hull().start) {}

  std::vector<uint8_t> Write() && {
    AddIdentity();
    AddSymbols();
    AddData();
    AddFunctions(FindCallValues(module_));
    map_.frame_rules = DeriveFrameRules(module_);
    map_.arrivals = FindArrivals(module_);
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(code::CodeMap::Pack(builder, &map_));
    return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
  }

 private:
  void AddIdentity() {
    const Bytes build_id = module_.binary.image.build_id();
    const CodeDigest digest = DigestOf(module_.binary.image, module_.binary.code.ranges()).value();
    map_.base = base_.value();
    map_.build_id.assign(build_id.begin(), build_id.end());
    map_.digest.assign(digest.begin(), digest.end());
    for (const LinkRange& range : module_.binary.code.ranges()) {
      map_.code.emplace_back(range.start - base_, range.size);
    }
    map_.has_tls_descriptors = module_.binary.dynamic.has_tls_descriptors;
  }

  void AddSymbols() {
    for (const DynamicSymbol& symbol : module_.binary.dynamic.imports) {
      map_.imports.emplace_back(NameOf(symbol.name), symbol.version);
    }
    for (const DynamicSymbol& symbol : module_.binary.dynamic.exports) {
      const auto function = module_.disassembly.IndexAt(symbol.address);
      if (!function) continue;
      const auto kind =
          symbol.is_resolver ? code::TargetKind::Resolved : code::TargetKind::Function;
      map_.exports.emplace_back(NameOf(symbol.name), symbol.version, code::Target(*function, kind));
    }
    std::ranges::sort(map_.exports, {}, [](const auto& symbol) { return symbol.name().hash(); });
    const size_t buckets = map_.exports.size() + 1;
    for (uint32_t i = 0; i < map_.exports.size(); ++i) {
      map_.export_buckets.resize(BucketOf(map_.exports[i].name().hash(), buckets) + 1, i);
    }
    map_.export_buckets.resize(buckets + 1, map_.exports.size());
  }

  void AddFunctions(const CallValues& values) {
    for (uint32_t index = 0; index < module_.references.functions.size(); ++index) {
      const FunctionReferences& function = module_.references.functions[index];
      const FunctionValues& named = values.functions[index];
      const LinkRange range = module_.bodies[index].range;
      if (range.size > kMaxCodeSpan || range.start - base_ > kMaxCodeSpan - range.size) {
        throw Error(ErrorKind::kDamaged, "its unwind data puts a function outside its code");
      }
      map_.functions.emplace_back(range.start - base_, range.size, function.flags | named.flags);
      StartRows();
      AddTransfers(function.calls, range, map_.calls);
      AddTransfers(function.jumps, range, map_.jumps);
      map_.takes.insert(map_.takes.end(), function.takes.begin(), function.takes.end());
      for (const std::string_view name : named.lookups) map_.lookups.push_back(NameOf(name));
      for (const uint32_t number : named.syscall_numbers) map_.syscall_numbers.push_back(number);
    }
    StartRows();
    AddOperands(values.syscalls, map_.syscalls);
    AddOperands(values.forwarder_calls, map_.forwarder_calls);
  }

  void AddData() {
    map_.data_takes = module_.references.data_takes;
    for (const std::vector<code::Target>& takes : module_.references.object_takes) {
      map_.objects.push_back(map_.object_takes.size());
      map_.object_takes.insert(map_.object_takes.end(), takes.begin(), takes.end());
    }
    map_.objects.push_back(map_.object_takes.size());
  }

  code::Name NameOf(std::string_view text) {
    const auto [entry, is_new] = string_offsets_.try_emplace(text, map_.strings.size());
    if (is_new) {
      if (map_.strings.size() + text.size() > kMaxPolicySize) {
        throw Error(ErrorKind::kTooLarge, "its symbol names take more than 1 GiB");
      }
      map_.strings.insert(map_.strings.end(), text.begin(), text.end());
      map_.strings.push_back(0);
    }
    return {entry->second, HashName(text)};
  }

  void StartRows() {
    map_.rows.emplace_back(map_.calls.size(), map_.jumps.size(), map_.takes.size(),
                           map_.lookups.size(), map_.syscall_numbers.size());
  }

  // Instructions that overlap can end out of order, and past their function.
  void AddTransfers(const std::vector<Transfer>& transfers, LinkRange function,
                    std::vector<code::Transfer>& table) {
    for (const Transfer& transfer : transfers) {
      table.emplace_back(std::min(transfer.end, function.end()) - base_, transfer.target);
    }
    std::ranges::sort(std::span(table).last(transfers.size()), {}, &code::Transfer::end);
  }

  void AddOperands(const std::map<LinkAddress, std::vector<Value>>& instructions,
                   std::vector<code::Operands>& table) {
    for (const auto& [end, values] : instructions) {
      table.emplace_back(end - base_, map_.values.size(), values.size());
      for (const Value& value : values) map_.values.push_back(Encode(value));
    }
  }

  code::Value Encode(const Value& value) {
    if (value.kind == Value::Kind::kParameter) {
      return {static_cast<uint32_t>(value.numbers[0]), 0, code::ValueKind::Parameter, value.narrow};
    }
    if (value.kind != Value::Kind::kConstant) return {};
    const auto first = static_cast<uint32_t>(map_.constants.size());
    map_.constants.insert(map_.constants.end(), value.all().begin(), value.all().end());
    return {first, value.count, code::ValueKind::Constant, value.narrow};
  }

  const DecodedModule& module_;
  LinkAddress base_;
  code::CodeMapT map_;
  std::unordered_map<std::string_view, uint32_t> string_offsets_;
};

}  // namespace

std::vector<uint8_t> Analyse(const ElfImage& image) try {
  return MapWriter(DecodedModule(image)).Write();
} catch (const Error& error) {
  throw error.About("cannot analyse " + image.name());
}

}  // namespace bastion::analysis
