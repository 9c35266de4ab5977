#include "runtime/range_watch.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/store_probe.h"
#include "runtime/planner.h"

namespace tidl {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr int64_t kRun = 32;  // Neighbouring elements that a sample takes together.
constexpr int64_t kElementsPerRun = 16384, kFewestRuns = 8, kMostRuns = 64;
constexpr int64_t kScanPart = 32768;
constexpr float kFirstHarmless = 1.0f / 100;
constexpr float kHarmlessGrowth = 1.5f;
// The share of a tensor's energy that clipping may take, for 8 and for 16 bits.
constexpr double kTolerableLoss[] = {1e-2, 1e-4};

// For artifacts that say nothing of their inputs.
constexpr float kWideHeadroom = 4;
constexpr float kToleratedReach = 1.5f, kToleratedRange = 4;
constexpr float kLeastSpan = 1.0f / 16;
constexpr int64_t kFewestForSpan = 256;

Bounds range_of(const Format& format, int64_t channel) {
  const auto [lowest, highest] = format.codes();
  const int32_t zero = format.zero_point(channel);
  return {(lowest - zero) * format.scale(channel), (highest - zero) * format.scale(channel)};
}

Bounds range_of(const Format& format) {
  Bounds all{0, 0};
  for (int64_t channel = 0; channel < std::ssize(format.scales); ++channel) {
    all = {std::min(all.low, range_of(format, channel).low), std::max(all.high, range_of(format, channel).high)};
  }
  return all;
}

template <class Code, class Length>
void count_ends(const Code* codes, const uint8_t* low_open, const uint8_t* high_open, Length length, int32_t* counts) {
  uint8_t low = 0, high = 0;
  for (int i = 0; i < length; ++i) {
    low += (codes[i] == std::numeric_limits<Code>::min()) & low_open[i];
    high += (codes[i] == std::numeric_limits<Code>::max()) & high_open[i];
  }
  counts[0] += low, counts[1] += high;
}

// The shares of a sample that lie at each open end. A small tensor is its own sample.
template <class Code>
std::array<float, 2> shares_at_ends(const Code* codes, const PlannedTensor& tensor, bool per_channel,
                                    const uint8_t* low_open, const uint8_t* high_open) {
  const uint32_t count = element_count(tensor.shape), channels = tensor.shape.empty() ? 1 : tensor.shape.back();
  const bool whole = count <= kFewestRuns * kRun;
  const int64_t runs = whole ? count : std::clamp<int64_t>(count / kElementsPerRun, kFewestRuns, kMostRuns);
  int32_t counts[2] = {};
  int64_t taken = 0;
  // The golden ratio spreads the runs evenly, whatever the tensor's sizes.
  for (uint32_t run = 0, phase = 0; run < runs && taken < count; ++run, phase += 0x9E3779B9) {
    const uint32_t first = whole ? taken : (uint64_t{phase} * count >> 32) / kRun * kRun;
    const uint32_t row = first / channels, channel = first % channels;
    const int64_t length = std::min<int64_t>(kRun, tensor.pitch == channels ? count - first : channels - channel);
    const Code* start = codes + row * tensor.pitch + channel;
    const uint8_t *low = low_open + (per_channel ? channel : 0), *high = high_open + (per_channel ? channel : 0);
    length == kRun ? count_ends(start, low, high, std::integral_constant<int, kRun>(), counts)
                   : count_ends(start, low, high, length, counts);
    taken += length;
  }
  return {static_cast<float>(counts[0]) / taken, static_cast<float>(counts[1]) / taken};
}

Extremes scan(const MathKernels& math, const float* values, int64_t count, Workers& workers) {
  std::array<Extremes, 64> parts;
  const int64_t size = std::max(kScanPart, divide_up(count, parts.size())), tasks = divide_up(count, size);
  Run{{}, {}, nullptr, workers}.parallel(tasks, [&](int64_t task, std::byte*) {
    parts[task] = math.extremes(values + task * size, std::min(size, count - task * size));
  });
  Extremes all{{kInfinity, -kInfinity}, false};
  for (const auto& [bounds, has_nan] : std::span(parts).first(tasks)) {
    all = {{std::min(all.bounds.low, bounds.low), std::max(all.bounds.high, bounds.high)}, all.has_nan || has_nan};
  }
  return all;
}

}  // namespace

RangeWatch::RangeWatch(const LoadedGraph& loaded, Expectations expectations)
    : loaded_(loaded),
      tolerable_loss_(expectations.tolerable_loss),
      inputs_(std::move(expectations.inputs)),
      watched_by_layer_(loaded.layers.size()) {
  const GraphDef& graph = loaded.graph;
  inputs_.resize(graph.inputs.size());
  for (size_t input = 0; input < inputs_.size(); ++input) {
    if (graph.tensors[graph.inputs[input]].format.type != DType::f32) {
      inputs_[input].reset();
    } else if (!inputs_[input]) {
      inputs_[input] = limits_from_formats(graph.inputs[input]);
    }
  }
  expectations.meant_to_clip.resize(graph.tensors.size());
  for (size_t layer = 0; layer < graph.layers.size(); ++layer) {
    if (!expectations.meant_to_clip[graph.layers[layer].outputs[0]]) watch(layer);
  }
}

void RangeWatch::watch(size_t layer) {
  const LayerDef& definition = loaded_.graph.layers[layer];
  const Format& format = loaded_.graph.tensors[definition.outputs[0]].format;
  const Formats formats = layer_kinds().at(definition.kind).schema.formats;
  const bool reads_floats = std::ranges::any_of(
      definition.inputs, [&](int32_t tensor) { return loaded_.graph.tensors[tensor].format.type == DType::f32; });
  const bool converts = formats == Formats::any || (formats == Formats::copies_or_converts && reads_floats);
  if (!format.quantized() || !converts) return;

  Watched& watched = *(watched_by_layer_[layer] = &watched_.emplace_back(definition.outputs[0]));
  const Bounds bounds = loaded_.layers[layer]->result_bounds();
  for (End& end : watched.ends) end.harmless = kFirstHarmless, end.harmful = kInfinity;
  for (size_t index = 0; index < format.scales.size() + kRun; ++index) {
    const int64_t channel = index % format.scales.size();
    const Bounds range = range_of(format, channel);
    watched.ends[0].open.push_back(bounds.low < range.low - format.scale(channel));
    watched.ends[1].open.push_back(bounds.high > range.high + format.scale(channel));
  }
}

// The format of the first fixed-point copy of the input stands in for its calibration.
std::optional<InputLimits> RangeWatch::limits_from_formats(int32_t input) const {
  const GraphDef& graph = loaded_.graph;
  int32_t copy = input;
  for (size_t index = 0; index < graph.layers.size() && !graph.tensors[copy].format.quantized(); ++index) {
    const LayerDef& layer = graph.layers[index];
    if (loaded_.layers[index]->keeps_values() && layer.inputs[0] == copy) copy = layer.outputs[0];
  }
  const Format& format = graph.tensors[copy].format;
  if (!format.quantized()) return InputLimits{{-kInfinity, kInfinity}, {-kInfinity, kInfinity}};
  const Shape& shape = graph.tensors[copy].shape;
  const bool wide = format.type == DType::i16, is_image = shape.size() == 4 && 1 <= shape[3] && shape[3] <= 4;
  const Bounds range = range_of(format);
  const float unit = wide ? 1 / kWideHeadroom : 1, span = (range.high - range.low) * (wide ? unit / 2 : 1);
  const float reach = std::max(-range.low, range.high) * (is_image ? unit * kToleratedReach : kToleratedRange);
  return InputLimits{{range.low * unit, range.high * unit}, {-reach, reach}, is_image ? span * kLeastSpan : 0};
}

void RangeWatch::check_inputs(const Plan& plan, std::span<const Input> inputs, Workers& workers,
                              Findings& findings) const {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const int32_t tensor = loaded_.graph.inputs[index];
    const int64_t count = plan.tensors[tensor].bytes / sizeof(float);
    if (!inputs_[index] || count == 0) continue;
    const InputLimits& limits = *inputs_[index];
    const auto [seen, has_nan] =
        scan(loaded_.kernels.math, static_cast<const float*>(inputs[index].data), count, workers);
    const float span = seen.high - seen.low;
    if (has_nan && !limits.takes_nan) {
      record({tensor, Excursion::Kind::nan, seen, limits.calibrated}, findings);
    } else if (seen.low < limits.tolerated.low || seen.high > limits.tolerated.high) {
      record({tensor, Excursion::Kind::clipped, seen, limits.calibrated}, findings);
    } else if (count >= kFewestForSpan && 0 < span && span < limits.least_span) {
      record({tensor, Excursion::Kind::faint, seen, limits.calibrated}, findings);
    }
  }
}

void RangeWatch::check_layer(const Plan& plan, size_t layer, const Run& run, Findings& findings) const {
  const LayerDef& definition = loaded_.graph.layers[layer];
  const auto is_affected = [&](int32_t tensor) { return findings.affected[tensor]; };
  if (!findings.affected.empty() && std::ranges::any_of(definition.inputs, is_affected)) {
    for (const int32_t tensor : definition.outputs) findings.affected[tensor] = true;
  } else if (Watched* watched = watched_by_layer_[layer]; watched && plan.tensors[watched->tensor].bytes) {
    if (const std::optional<Excursion> excursion = judge(plan, layer, run, *watched)) record(*excursion, findings);
  }
}

std::optional<Excursion> RangeWatch::judge(const Plan& plan, size_t layer, const Run& run, Watched& watched) const {
  const Format& format = loaded_.graph.tensors[watched.tensor].format;
  const PlannedTensor& tensor = plan.tensors[watched.tensor];
  End(&ends)[2] = watched.ends;
  const uint8_t *low = ends[0].open.data(), *high = ends[1].open.data();
  const std::array shares = format.type == DType::u8
                                ? shares_at_ends(run.output<uint8_t>(0), tensor, format.per_channel(), low, high)
                                : shares_at_ends(run.output<int16_t>(0), tensor, format.per_channel(), low, high);
  if (shares[0] <= ends[0].harmless && shares[1] <= ends[1].harmless) return std::nullopt;
  if (shares[0] >= ends[0].harmful || shares[1] >= ends[1].harmful) {
    return Excursion{watched.tensor, Excursion::Kind::clipped, watched.seen, range_of(format)};
  }

  StoreProbe probe;
  run_again(loaded_, plan, layer, run.inputs);
  const double tolerable = std::min(kTolerableLoss[format.type == DType::i16], tolerable_loss_);
  const bool harms = probe.nans || probe.lost > tolerable * probe.energy;
  watched.seen = {probe.low, probe.high};
  for (const int end : {0, 1}) {
    if (shares[end] <= ends[end].harmless || (harms && probe.beyond[end] <= probe.beyond[!end])) continue;
    // Many codes at an end that no value passes show a bound of the layer's own.
    const bool is_bound = !probe.beyond[end] && shares[end] * probe.count >= kRun;
    (harms ? ends[end].harmful : ends[end].harmless) = harms      ? shares[end]
                                                       : is_bound ? 1
                                                                  : shares[end] * kHarmlessGrowth;
  }
  if (!harms) return std::nullopt;
  return Excursion{watched.tensor,
                   probe.nans ? Excursion::Kind::nan : Excursion::Kind::clipped,
                   {probe.low, probe.high},
                   range_of(format)};
}

void RangeWatch::record(const Excursion& excursion, Findings& findings) const {
  if (std::ranges::count(findings.excursions, excursion.tensor, &Excursion::tensor)) return;  // In an earlier frame.
  findings.excursions.push_back(excursion);
  findings.affected.resize(loaded_.graph.tensors.size());
  findings.affected[excursion.tensor] = true;
}

}  // namespace tidl
