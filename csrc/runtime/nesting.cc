#include "runtime/nesting.h"

namespace tidl {

Nesting::Nesting(const GraphDef& graph, const std::vector<PlannedTensor>& tensors) : graph_(graph) {
  for (const PlannedTensor& tensor : tensors) {
    nodes_.push_back({.count = element_count(tensor.shape),
                      .channels = tensor.shape.empty() ? 1 : tensor.shape.back(),
                      .original = static_cast<int32_t>(nodes_.size()),
                      .movable = tensor.place.region == Place::Region::arena});
  }
  for (const int32_t input : graph.inputs) nodes_[input].movable = false;
  for (const int32_t output : graph.outputs) nodes_[output].movable = nodes_[output].may_pitch = false;
}

// Whether the inner tensor lies within the outer, and each code means the same in both.
bool Nesting::fits(int32_t inner, int32_t outer, const Overlay& overlay) const {
  const Node& part = nodes_[inner];
  const Node& whole = nodes_[outer];
  if (part.count == 0 || whole.count == 0 || overlay.offset < 0) return false;
  const int64_t rows = part.count / part.channels;
  if (overlay.pitched ? rows != whole.count / whole.channels || overlay.offset > whole.channels - part.channels
                      : overlay.offset > whole.count - part.count) {
    return false;
  }

  const Format& part_format = graph_.tensors[inner].format;
  const Format& whole_format = graph_.tensors[outer].format;
  if (part_format.type != whole_format.type) return false;
  const bool rows_alike = overlay.pitched || rows == 1 || part.channels % whole.channels == 0;
  if (whole_format.per_channel() && !rows_alike) return false;
  const int64_t channels = part_format.per_channel() || whole_format.per_channel() ? part.channels : 1;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t twin = (overlay.offset + channel) % whole.channels;
    if (part_format.scale(channel) != whole_format.scale(twin)) return false;
    if (part_format.zero_point(channel) != whole_format.zero_point(twin)) return false;
  }
  return true;
}

void Nesting::link(int32_t inner, int32_t outer, int64_t offset, bool pitched) {
  nodes_[inner].outer = outer;
  nodes_[inner].offset = offset;
  nodes_[inner].pitched = pitched;
  nodes_[outer].holds_others = true;
  if (!pitched) keep_dense(outer);
}

void Nesting::offer(const LayerDef& layer, const Overlay& overlay) {
  const int32_t input = layer.inputs.at(overlay.input);
  const int32_t output = layer.outputs.front();
  const bool gathers = overlay.kind == Overlay::Kind::input_in_output;
  const auto [inner, outer] = gathers ? std::pair(input, output) : std::pair(output, input);
  if (nodes_[output].outer >= 0 || !fits(inner, outer, overlay)) return;

  Node& part = nodes_[inner];
  const Node& whole = nodes_[outer];
  const bool same_size = part.count == whole.count;
  const bool pitched = overlay.pitched && part.channels != whole.channels;
  if (pitched ? !part.may_pitch : whole.pitched) return;

  if (gathers) {
    // A reshaped tensor moves by moving what it was reshaped from.
    const int32_t moved = pitched ? inner : part.original;
    if (part.movable && nodes_[moved].movable && nodes_[moved].outer < 0) link(moved, outer, overlay.offset, pitched);
  } else if (!part.holds_others && (part.movable || same_size)) {
    link(inner, outer, overlay.offset, pitched);
    if (!same_size || nodes_[whole.original].outer >= 0) return;
    part.original = whole.original;
    nodes_[part.original].movable &= part.movable;
  }
}

std::vector<Nesting::Position> Nesting::positions() const {
  std::vector<Position> positions(nodes_.size(), {-1, 0, 0});
  std::vector<int32_t> pending;
  for (int32_t start = 0; start < std::ssize(nodes_); ++start) {
    for (int32_t tensor = start; tensor >= 0 && positions[tensor].root < 0; tensor = nodes_[tensor].outer) {
      pending.push_back(tensor);
    }
    for (; !pending.empty(); pending.pop_back()) {
      const Node& node = nodes_[pending.back()];
      const Position outer = node.outer < 0 ? Position{pending.back(), 0, 0} : positions[node.outer];
      positions[pending.back()] = {outer.root, outer.offset + node.offset, node.pitched ? outer.pitch : node.channels};
    }
  }
  return positions;
}

}  // namespace tidl
