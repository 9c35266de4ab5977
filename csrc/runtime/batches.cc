#include "runtime/batches.h"

#include <algorithm>
#include <cstring>

#include "runtime/planner.h"

namespace tidl {
namespace {

// A smaller batch stays in the cache as it is, and fetches the weights only once.
constexpr size_t kLeastArenaBytes = 4 << 20;

class Comparison {
 public:
  Comparison(const LoadedGraph& loaded, const Plan& batch, const Plan& single, int64_t frames)
      : loaded_(loaded), batch_(batch), single_(single), frames_(frames) {}

  bool splits() const {
    const GraphDef& graph = loaded_.graph;
    const auto is_stacked = [this](int32_t tensor) { return this->is_stacked(tensor); };
    for (size_t index = 0; index < graph.layers.size(); ++index) {
      if (!batch_.layers[index].job.run && !single_.layers[index].job.run) continue;
      const LayerDef& layer = graph.layers[index];
      if (!loaded_.keeps_frames_apart[index] || !std::ranges::all_of(layer.outputs, is_stacked)) return false;
      for (const int32_t input : layer.inputs) {
        if (!(is_stacked(input) || is_same_value(input) || only_sizes(layer, input))) return false;
      }
    }
    return std::ranges::all_of(graph.inputs, is_stacked) && std::ranges::all_of(graph.outputs, is_stacked);
  }

 private:
  static bool is_value(const PlannedTensor& tensor) { return tensor.place.region == Place::Region::value; }
  static const std::byte* bytes(const Plan& plan, int32_t tensor) {
    const Place& place = plan.tensors[tensor].place;
    return plan.values[place.index].data.get() + place.offset;
  }

  // Whether the batch holds one frame's tensor for each index of its first axis.
  bool is_stacked(int32_t tensor) const {
    const PlannedTensor &all = batch_.tensors[tensor], &one = single_.tensors[tensor];
    if (is_value(all) || is_value(one) || all.shape.empty() || one.shape.empty()) return false;
    return all.shape[0] == frames_ && one.shape[0] == 1 &&
           std::ranges::equal(std::span(all.shape).subspan(1), std::span(one.shape).subspan(1));
  }

  bool is_same_value(int32_t tensor) const {
    const PlannedTensor &all = batch_.tensors[tensor], &one = single_.tensors[tensor];
    return is_value(all) && is_value(one) && all.shape == one.shape &&
           (all.bytes == 0 || std::memcmp(bytes(batch_, tensor), bytes(single_, tensor), all.bytes) == 0);
  }

  bool only_sizes(const LayerDef& layer, int32_t tensor) const {
    return tensor != layer.inputs[0] && is_value(batch_.tensors[tensor]) &&
           loaded_.graph.tensors[tensor].format.type == DType::i64 &&
           layer_kinds().at(layer.kind).schema.has(kSizedByInput);
  }

  const LoadedGraph& loaded_;
  const Plan &batch_, &single_;
  const int64_t frames_;
};

}  // namespace

bool keeps_frames_apart(const LayerDef& layer) {
  const auto names_first_axis = [&](const char* name) {
    if (!layer.attributes.has(name)) return false;
    return std::ranges::count(layer.attributes.integers(name, -1, INT64_MIN, INT64_MAX), 0) > 0;
  };
  return layer_kinds().at(layer.kind).schema.has(kPerFrame) && !names_first_axis("axis") && !names_first_axis("axes");
}

std::optional<Plan> plan_for_one_frame(const LoadedGraph& loaded, const Plan& batch, std::span<const Input> inputs) {
  if (batch.arena_bytes < kLeastArenaBytes || loaded.stages.size() > 1 || inputs.empty()) return std::nullopt;
  const int64_t frames = inputs[0].shape.empty() ? 0 : inputs[0].shape[0];
  std::vector<Shape> shapes;
  for (const Input& input : inputs) {
    if (frames < 2 || input.shape.empty() || input.shape[0] != frames) return std::nullopt;
    shapes.emplace_back(input.shape.begin(), input.shape.end())[0] = 1;
  }
  std::vector<Input> first;
  for (size_t index = 0; index < inputs.size(); ++index) first.push_back({shapes[index], inputs[index].data});
  try {
    Plan single = make_plan(loaded, first);
    if (Comparison(loaded, batch, single, frames).splits()) return single;
  } catch (const Error&) {  // The graph fixes the size of its batch.
  }
  return std::nullopt;
}

}  // namespace tidl
