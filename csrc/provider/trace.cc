#include "provider/trace.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "runtime/buffer.h"
#include "runtime/file.h"
#include "runtime/key_values.h"

namespace tidl {
namespace {

template <class... Arguments>
std::string formatted(const char* format, Arguments... arguments) {
  std::string text(std::snprintf(nullptr, 0, format, arguments...), '\0');
  std::snprintf(text.data(), text.size() + 1, format, arguments...);
  return text;
}

// TI names six sizes: the batch, two spare ones, channels, then the width before the height.
std::string sizes_in_name(Shape shape) {
  while (shape.size() < 6) shape.insert(shape.begin() + (shape.size() >= 4), 1);
  for (; shape.size() > 6; shape.erase(shape.begin() + 2)) shape[1] *= shape[2];
  return formatted("%04" PRId64 "_%04" PRId64 "_%05" PRId64 "_%05" PRId64 "_%05" PRId64 "x%05" PRId64, shape[0],
                   shape[1], shape[2], shape[3], shape[5], shape[4]);
}

template <class T>
float element_as_float(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return static_cast<float>(value);
}

float real_value(const std::byte* element, const Format& format, int64_t channel) {
  constexpr float (*kReaders[])(const std::byte*) = {element_as_float<uint8_t>, element_as_float<int8_t>,
                                                     element_as_float<int16_t>, element_as_float<int32_t>,
                                                     element_as_float<int64_t>, element_as_float<float>};
  return (kReaders[static_cast<int>(format.type)](element) - format.zero_point(channel)) * format.scale(channel);
}

}  // namespace

TraceSettings::TraceSettings(const Options& options)
    : level(options.integer("debug_level")), folder(options.text("trace_folder")) {
  if (folder.empty()) folder = "/tmp";
}

class Tracer::Run final : public Observer {
 public:
  Run(const Tracer& tracer, Observer* other) : tracer_(tracer), other_(other) {}

  void stage_begins(const Plan& plan) override {
    if (other_) other_->stage_begins(plan);
    for (size_t i = plan.first_layer; i < plan.end_layer; ++i) methods.push_back(plan.layers[i].job.method);
  }

  void layer_done(size_t layer, double seconds, std::span<const TensorView> outputs) override {
    if (other_) other_->layer_done(layer, seconds, outputs);
    times.emplace_back(layer, seconds);
    if (!tracer_.settings_.writes_files()) return;
    for (const TensorView& tensor : outputs) tracer_.write(tensor);
  }

  std::vector<std::pair<size_t, double>> times;
  std::vector<std::string> methods;

 private:
  const Tracer& tracer_;
  Observer* other_;
};

Tracer::Tracer(size_t subgraph, const GraphDef& graph, std::string_view metadata, TraceSettings settings,
               const Log& log)
    : subgraph_(subgraph), graph_(graph), origins_(graph.tensors.size()), settings_(std::move(settings)), log_(log) {
  const KeyValues names(metadata);
  size_t data_id = graph.inputs.size();
  for (const LayerDef& layer : graph.layers) {
    for (const int32_t tensor : layer.outputs) {
      const std::string key = std::to_string(data_id) + ":layout";
      origins_[tensor].data_id = data_id++;
      if (!names.has(key)) continue;
      for (const std::string& axis : names.list(key)) origins_[tensor].layout.push_back(std::atoi(axis.c_str()));
    }
  }
}

std::vector<Excursion> Tracer::run(const Network& network, const Plan& plan, std::span<const Input> inputs,
                                   const OutputBuffers& outputs, ThreadPool& pool, Observer* other) const {
  Run run(*this, other);
  std::vector<Excursion> excursions = network.run(plan, inputs, outputs, &pool, &run);
  log_.note(formatted("subgraph %zu: layer, microseconds, kind, method, name", subgraph_));
  double total = 0;
  for (const auto& [index, seconds] : run.times) {
    const LayerDef& layer = graph_.layers[index];
    log_.note(formatted("%6zu %10.1f  %-14s %-18s %s", origins_[layer.outputs.at(0)].data_id, seconds * 1e6,
                        layer.kind.c_str(), run.methods[index].c_str(), layer.name.c_str()));
    total += seconds;
  }
  log_.note(formatted("%6s %10.1f", "all", total * 1e6));
  return excursions;
}

void Tracer::write(const TensorView& tensor) const {
  const Format& format = graph_.tensors[tensor.index].format;
  const Origin& origin = origins_[tensor.index];
  const size_t rank = tensor.shape.size();
  std::vector<size_t> layout(rank);
  std::iota(layout.begin(), layout.end(), 0);
  if (std::ranges::is_permutation(layout, origin.layout)) layout = origin.layout;

  Shape shape(rank), strides(rank, 1);  // In ONNX's order.
  for (size_t axis = 0; axis < rank; ++axis) shape[layout[axis]] = tensor.shape[axis];
  for (size_t axis = rank; axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];

  const int64_t count = element_count(shape), width = size_of(format.type);
  const Buffer dense(count * width), codes(count * width);
  std::vector<float> reals(count);
  tensor.copy_to(dense.data(), format.type);
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0, rest = from;
    for (size_t axis = rank; axis-- > 0; rest /= tensor.shape[axis]) {
      to += rest % tensor.shape[axis] * strides[layout[axis]];
    }
    std::memcpy(codes.data() + to * width, dense.data() + from * width, width);
    reals[to] = real_value(dense.data() + from * width, format, rank ? from % tensor.shape.back() : 0);
  }

  const std::string stem =
      settings_.folder + formatted("/tidl_trace_subgraph_%zu_%04zu_", subgraph_, origin.data_id) + sizes_in_name(shape);
  const bool is_float = format.type == DType::f32;
  if (!is_float) replace_file(stem + ".y", codes.bytes());
  if (is_float || settings_.writes_real_values()) replace_file(stem + "_float.bin", std::as_bytes(std::span(reals)));
}

}  // namespace tidl
