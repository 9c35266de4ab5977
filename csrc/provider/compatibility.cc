#include "provider/compatibility.h"

#include <algorithm>

#include "ops/layer.h"
#include "runtime/format.h"
#include "runtime/text.h"

namespace tidl {
namespace {

constexpr std::string_view kOwner = "tidl-ep", kFormat = "format=", kLayers = "layers=";

// A field that this version does not know is a demand that it cannot meet.
bool is_met(std::string_view field) {
  if (field.starts_with(kLayers)) {
    const auto is_known = [](const std::string& kind) { return layer_kinds().contains(kind); };
    return std::ranges::all_of(split(field.substr(kLayers.size()), ','), is_known);
  }
  for (uint32_t version = 1; version <= kFormatVersion; ++version) {
    if (field == std::string(kFormat) + std::to_string(version)) return true;
  }
  return false;
}

}  // namespace

void Requirements::add(std::span<const std::byte> network) {
  format_ = std::max(format_, format_version_of(network));
  const StoredGraph stored = parse(network);
  for (const LayerDef& layer : stored.graph.layers) kinds_.insert(layer.kind);
  const std::string kinds = join({kinds_.begin(), kinds_.end()}, ",");
  text_ =
      join({std::string(kOwner), std::string(kFormat) + std::to_string(format_), std::string(kLayers) + kinds}, ";");
}

ort::Compatibility compatibility_of(std::string_view requirements) {
  const std::vector<std::string> fields = split(requirements, ';');
  if (fields.empty() || fields[0] != kOwner) return ort::kNotApplicable;
  return std::all_of(fields.begin() + 1, fields.end(), is_met) ? ort::kOptimal : ort::kUnsupported;
}

}  // namespace tidl
