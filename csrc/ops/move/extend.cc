// Layers that make a tensor larger: pad, expand and tile.
#include <algorithm>

#include "ops/move/mover.h"
#include "ops/move/transfer.h"

namespace tidl {
namespace {

// Copies what negative pads leave of the input, then grows that region one axis at a time, from the last to the first.
class Pad : public Mover {
 public:
  explicit Pad(const LayerSource& source)
      : Mover(source, 1, 1),
        mode_(static_cast<Mode>(source.attributes.choice("mode", {"constant", "edge", "reflect", "wrap"}))) {
    require(source.inputs.size() == (mode_ == Mode::constant ? 3 : 2), "only the constant mode takes a value");
    if (mode_ != Mode::constant) return;
    const Format &value = source.inputs[2]->format, &output = source.outputs[0]->format;
    if (value.per_channel() || output.per_channel() || !same_codes(value, output, 0, 1)) {
      value_codec_.emplace(value, kernels_);
      output_codec_.emplace(output, kernels_);
    }
  }

  bool needs_value(size_t input) const override { return input == 1; }
  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    const auto pads = values_of(inputs[1]);
    require(!shape.empty() && pads.size() == 2 * shape.size(), "it needs two pads for each axis");
    require(mode_ != Mode::constant || inputs[2].count() == 1, "its value must be one number");
    for (const int64_t pad : pads) {
      require(-kMaxElements <= pad && pad <= kMaxElements, "the pad ", pad, " is too large");
    }
    for (size_t i = 0; i < shape.size(); ++i) {
      const int64_t front = pads[i], back = pads[shape.size() + i], kept = kept_of(shape[i], front, back);
      shape[i] += front + back;
      require(shape[i] >= 0, "its pads remove more than an axis has");
      require(mode_ == Mode::constant || kept > 0 || shape[i] == 0, "only a constant can pad an empty axis");
    }
    return {shape};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const auto pads = values_of(inputs[1]);
    const Shape& shape = outputs[0].shape;
    StridedBox middle = box_over(inputs[0], outputs[0]);
    std::vector<int64_t> starts;
    for (size_t i = 0; i < shape.size(); ++i) {
      Axis& axis = middle.axes[i];
      axis.size = kept_of(axis.size, pads[i], pads[shape.size() + i]);
      starts.push_back(std::clamp<int64_t>(pads[i], 0, shape[i]));
      if (axis.size) middle.source_offset += std::max<int64_t>(-pads[i], 0) * axis.source_stride;
      middle.target_offset += starts[i] * axis.target_stride;
    }

    std::vector<Transfer> borders;
    StridedBox done = middle;
    for (Axis& axis : done.axes) axis.source_stride = axis.target_stride;
    for (size_t i = shape.size(); i--;) {
      done.target_offset -= starts[i] * done.axes[i].target_stride;
      for (const Stretch& stretch : stretches(starts[i], done.axes[i].size, shape[i])) {
        borders.emplace_back(border(done, i, stretch), type_, kernels_);
      }
      done.axes[i].size = shape[i];
    }

    const int64_t channels = mode_ == Mode::constant ? shape.back() : 0;
    ScratchLayout layout;
    const auto values = layout.add<float>(value_codec_ ? channels : 0);
    const auto row = layout.add<std::byte>(channels * size_of(type_));
    const auto pad = [=, this, inside = Transfer(middle, type_, kernels_)](const Run& run) {
      inside.run(run.inputs[0], run.outputs[0], run);
      const std::byte* source = run.outputs[0];
      if (mode_ == Mode::constant) {
        fill_row(run.inputs[2], channels, values.at(run.shared_scratch), row.at(run.shared_scratch));
        source = row.at(run.shared_scratch);
      }
      for (const Transfer& transfer : borders) transfer.run(source, run.outputs[0], run);
    };
    return {.run = pad, .shared_scratch = layout.bytes()};
  }

 private:
  enum class Mode { constant, edge, reflect, wrap };

  // Along one axis of the output, `count` positions from `target` on are copies of source, source + step, ...
  struct Stretch {
    int64_t target, count, source, step;
  };

  static int64_t kept_of(int64_t size, int64_t front, int64_t back) {
    return std::max<int64_t>(size + std::min<int64_t>(front, 0) + std::min<int64_t>(back, 0), 0);
  }

  // What fills an axis around the `kept` positions from `start` on. Each stretch may read those before it, so the
  // pattern doubles, and pads far larger than the axis take few of them.
  std::vector<Stretch> stretches(int64_t start, int64_t kept, int64_t size) const {
    int64_t low = start, high = start + kept;
    if (mode_ == Mode::constant || mode_ == Mode::edge || kept == 1) {
      return {{0, low, low, 0}, {high, size - high, high - 1, 0}};
    }
    const bool mirror = mode_ == Mode::reflect;
    const auto whole_periods = [&] { return (high - low - mirror) / (kept - mirror) * (kept - mirror); };
    std::vector<Stretch> result;
    for (; high < size; high += result.back().count) {
      const int64_t reach = whole_periods(), count = std::min(reach, size - high);
      result.push_back(mirror ? Stretch{high, count, high - 2, -1} : Stretch{high, count, high - reach, 1});
    }
    for (; low > 0; low -= result.back().count) {
      const int64_t reach = whole_periods(), count = std::min(reach, low), first = low - count;
      result.push_back(mirror ? Stretch{first, count, low + count, -1} : Stretch{first, count, first + reach, 1});
    }
    return result;
  }

  // `box` covers what is written already, but starts at position 0 of axis `i`.
  StridedBox border(StridedBox box, size_t i, const Stretch& stretch) const {
    Axis& axis = box.axes[i];
    box.source_offset = box.target_offset + stretch.source * axis.target_stride;
    box.target_offset += stretch.target * axis.target_stride;
    axis = {stretch.count, stretch.step * axis.target_stride, axis.target_stride};
    if (mode_ == Mode::constant) {
      for (Axis& each : box.axes) each.source_stride = &each == &box.axes.back();
      box.source_offset = &axis == &box.axes.back() ? stretch.target : 0;
    }
    return box;
  }

  // One row of the output, all padding: each channel has its own code for the value.
  void fill_row(const std::byte* value, int64_t channels, float* values, std::byte* row) const {
    if (!value_codec_) return kernels_.move.copy({value, 0, row, size_of(type_), channels, size_of(type_)});
    value_codec_->load(value, 1, {0, 1, 0, 1}, values);
    std::fill(values + 1, values + channels, values[0]);
    output_codec_->store(values, {0, 1, 0, channels}, row, channels);
  }

  Mode mode_;
  std::optional<Codec> value_codec_, output_codec_;
};

// Repeats the input along each axis. Expand is given the sizes to reach, and tile the numbers of copies.
template <bool kBroadcasts>
class Repeat : public Mover {
 public:
  explicit Repeat(const LayerSource& source) : Mover(source, 1) {}

  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const auto numbers = values_of(inputs[1]);
    require(kBroadcasts || numbers.size() == inputs[0].shape.size(), "it needs one count for each axis");
    require(numbers.size() <= kMaxRank, "its target has rank ", numbers.size(), "; the limit is ", kMaxRank);
    Shape shape = with_rank(inputs[0], numbers.size()).shape;
    int64_t* size = shape.data() + (shape.size() - numbers.size());
    for (const int64_t number : numbers) {
      require(0 <= number && number <= kMaxElements, "the size ", number, " is out of range");
      if (!kBroadcasts || *size == 1) {
        *size *= number;
      } else if (number != 1 && number != *size) {
        fail("the shape ", describe(inputs[0].shape), " does not broadcast to ", describe(numbers));
      }
      ++size;
    }
    return {shape};
  }

  std::vector<Overlay> overlays(Operands inputs, Operands outputs) const override {
    if (inputs[0].shape != outputs[0].shape) return {};
    return {{Overlay::Kind::output_in_input, 0, 0, false}};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const StridedBox once = box_over(with_rank(inputs[0], outputs[0].shape.size()), outputs[0]);
    StridedBox box;
    for (size_t i = 0; i < once.axes.size(); ++i) {
      const Axis& axis = once.axes[i];
      box.axes.push_back({outputs[0].shape[i] / axis.size, 0, axis.size * axis.target_stride});
      box.axes.push_back(axis);
    }
    return job_of({box, type_, kernels_});
  }

 private:
  static Operand with_rank(Operand operand, size_t rank) {
    if (rank > operand.shape.size()) operand.shape.insert(operand.shape.begin(), rank - operand.shape.size(), 1);
    return operand;
  }
};

const bool registered =
    register_layer<Pad>("pad", {.inputs = "data, pads, [value]",
                                .formats = Formats::copies,
                                .traits = kJoins,
                                .attributes = {{"mode", Holds::text}}}) &&
    register_layer<Repeat<true>>(
        "expand", {.inputs = "data, shape", .formats = Formats::copies, .traits = kSelects | kSizedByInput}) &&
    register_layer<Repeat<false>>(
        "tile", {.inputs = "data, the numbers of copies", .formats = Formats::copies, .traits = kSelects});

}  // namespace
}  // namespace tidl
