#include "provider/range_report.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "runtime/key_values.h"

namespace tidl {
namespace {

InputLimits parse_limits(const std::vector<std::string>& items) {
  float numbers[6] = {};
  require(items.size() >= std::size(numbers), "the limits of an input are damaged");
  for (size_t i = 0; i < std::size(numbers); ++i)
    std::from_chars(items[i].data(), items[i].data() + items[i].size(), numbers[i]);
  return {{numbers[0], numbers[1]}, {numbers[2], numbers[3]}, numbers[4], numbers[5] != 0};
}

std::string text_of(Bounds bounds) {
  char text[64];
  std::snprintf(text, sizeof text, "%.4g to %.4g", bounds.low + 0.0, bounds.high + 0.0);
  return text;
}

// The compiler names a tensor's copy in another format after the tensor.
std::string shown_name(std::string_view name) {
  return std::string(name.ends_with("/fixed") ? name.substr(0, name.rfind('/')) : name);
}

std::string describe(const Excursion& excursion, const std::string& name, bool is_input) {
  const std::string subject = (is_input ? "the input '" : "the tensor '") + name + "' holds ";
  const std::string compiled = ", but was calibrated for " + text_of(excursion.calibrated);
  const std::string remedy = "Prepare frames as for calibration, or calibrate again with frames like this one";
  switch (excursion.kind) {
    case Excursion::Kind::nan:
      return subject + "NaN" + (excursion.seen.low <= excursion.seen.high ? " and " + text_of(excursion.seen) : "") +
             (std::isfinite(excursion.calibrated.high) ? compiled : "") +
             ". Fixed point turns NaN into an ordinary number, so the results mean nothing. Replace it first";
    case Excursion::Kind::faint:
      return subject + "only " + text_of(excursion.seen) + compiled + ", so rounding may swamp it. " + remedy;
    default:
      return subject + text_of(excursion.seen) + compiled + ", so values are clipped and the results may be wrong. " +
             remedy;
  }
}

}  // namespace

Expectations read_expectations(const GraphDef& graph, std::string_view metadata, bool is_qdq) {
  const KeyValues entries(metadata);
  Expectations expectations{{}, std::vector<bool>(graph.tensors.size(), is_qdq && !entries.has("prescribed"))};
  // The metadata numbers the inputs first, and then each layer's outputs.
  std::vector<int32_t> tensors = graph.inputs;
  for (const LayerDef& layer : graph.layers) tensors.insert(tensors.end(), layer.outputs.begin(), layer.outputs.end());
  for (const std::string& item : entries.has("prescribed") ? entries.list("prescribed") : std::vector<std::string>()) {
    size_t number = SIZE_MAX;
    std::from_chars(item.data(), item.data() + item.size(), number);
    if (number < tensors.size()) expectations.meant_to_clip[tensors[number]] = true;
  }
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const std::string key = std::to_string(input) + ":limits";
    expectations.inputs.push_back(entries.has(key) ? std::optional(parse_limits(entries.list(key))) : std::nullopt);
  }
  if (entries.has("tolerable_loss")) {
    const std::string share = entries.text("tolerable_loss");
    std::from_chars(share.data(), share.data() + share.size(), expectations.tolerable_loss);
  }
  return expectations;
}

void RangeReport::add(const GraphDef& graph, std::span<const Excursion> excursions) {
  std::string refusal;
  const std::lock_guard lock(mutex_);
  for (const Excursion& excursion : excursions) {
    const std::string name = shown_name(graph.tensors[excursion.tensor].name);
    if (++counts_[name] > 1 && policy_ != "error") continue;
    const std::string text = describe(excursion, name, std::ranges::count(graph.inputs, excursion.tensor));
    if (policy_ != "error") {
      log_.warn(text + ". This is said once for each tensor; see the option on_out_of_range");
    } else if (refusal.empty()) {
      refusal = text;
    }
  }
  require(refusal.empty(), refusal, " (on_out_of_range is 'error')");
}

std::map<std::string, int64_t> RangeReport::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace tidl
