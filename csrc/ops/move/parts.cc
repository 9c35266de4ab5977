// Layers that put parts together or take one out: concat and slice. Both are free where the planner takes their offers.
#include <algorithm>

#include "ops/move/mover.h"
#include "ops/move/transfer.h"

namespace tidl {
namespace {

// The offer for a part of that shape, `offset` elements into the whole, if it is one run or some channels of each row.
std::optional<Overlay> view_of(const Shape& part, const Shape& whole, int64_t offset, Overlay::Kind kind,
                               size_t input) {
  if (element_count(part) == 0) return {};
  const auto outermost = std::find_if(part.begin(), part.end(), [](int64_t size) { return size > 1; });
  if (outermost == part.end() || std::equal(part.rbegin(), std::make_reverse_iterator(outermost + 1), whole.rbegin())) {
    return Overlay{kind, input, offset, false};
  }
  if (std::equal(part.begin(), part.end() - 1, whole.begin())) return Overlay{kind, input, offset, true};
  return {};
}

class Concat : public Layer {
 public:
  explicit Concat(const LayerSource& source)
      : kernels_(source.kernels), axis_(source.attributes.integer("axis", 0, kMaxRank - 1)) {
    source.require_counts(1, kMaxElements, 1);
    output_ = side_of(*source.outputs[0]);
    for (const TensorDef* input : source.inputs) {
      inputs_.push_back(side_of(*input));
      require(input->format.type == output_.format.type || (inputs_.back().codec && output_.codec),
              "it cannot convert ", name_of(input->format.type), " to ", name_of(output_.format.type));
    }
  }

  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    require_axis(axis_, shape);
    for (const Operand& input : inputs.subspan(1)) {
      Shape other = input.shape;
      if (other.size() == shape.size()) other[axis_] = shape[axis_] += other[axis_];
      if (other != shape) {
        fail("the shapes ", describe(inputs[0].shape), " and ", describe(input.shape), " differ outside axis ", axis_);
      }
    }
    return {shape};
  }

  std::vector<Overlay> overlays(Operands inputs, Operands outputs) const override {
    const Shape& whole = outputs[0].shape;
    const int64_t stride = element_count(std::span(whole).subspan(axis_ + 1));
    std::vector<Overlay> offers;
    int64_t start = 0;
    for (size_t i = 0; i < inputs.size(); start += inputs[i++].shape[axis_]) {
      const auto offer = view_of(inputs[i].shape, whole, start * stride, Overlay::Kind::input_in_output, i);
      if (offer && keeps_codes(inputs, i, start)) offers.push_back(*offer);
    }
    return offers;
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    std::vector<Transfer> parts;
    Job job{.run = {}, .method = "copy"};
    int64_t start = 0;
    for (size_t i = 0; i < inputs.size(); start += inputs[i++].shape[axis_]) {
      StridedBox box = box_over(inputs[i], outputs[0]);
      box.target_offset = start * box.axes[axis_].target_stride;
      if (keeps_codes(inputs, i, start)) {
        parts.emplace_back(box, output_.format.type, kernels_);
        continue;
      }
      const Conversion conversion{&*inputs_[i].codec, &*output_.codec, box.axes.size() - 1, channel_at(inputs, start)};
      job.thread_scratch = parts.emplace_back(box, conversion, kernels_).scratch_bytes();
      job.method = "convert";
    }
    job.run = [parts = std::move(parts)](const Run& run) { move_parts(parts, run); };
    return job;
  }

 private:
  struct Side {
    Format format;
    std::optional<Codec> codec;  // None for the types that never have scales.
  };

  Side side_of(const TensorDef& tensor) const {
    Side side{tensor.format, {}};
    const DType type = tensor.format.type;
    if (type == DType::u8 || type == DType::i16 || type == DType::f32) side.codec.emplace(tensor.format, kernels_);
    return side;
  }

  int64_t channel_at(Operands inputs, int64_t start) const {
    return axis_ + 1 == std::ssize(inputs[0].shape) ? start : 0;
  }

  bool keeps_codes(Operands inputs, size_t i, int64_t start) const {
    if (!output_.codec || inputs[i].count() == 0) return true;
    return same_codes(inputs_[i].format, output_.format, channel_at(inputs, start), inputs[i].channels());
  }

  // A task takes the same share of every part, so that threads do not write to the same rows.
  static void move_parts(const std::vector<Transfer>& parts, const Run& run) {
    const auto pending = [&](size_t i) { return !parts[i].in_place(run.inputs[i], run.outputs[0]); };
    int64_t bytes = 0;
    for (size_t i = 0; i < parts.size(); ++i) bytes += pending(i) ? parts[i].bytes() : 0;
    if (bytes == 0) return;
    const int64_t shares = shares_for(bytes);
    run.parallel(shares, [&](int64_t share, std::byte* scratch) {
      for (size_t i = 0; i < parts.size(); ++i) {
        if (pending(i)) parts[i].run(run.inputs[i], run.outputs[0], share, shares, scratch);
      }
    });
  }

  const Kernels& kernels_;
  int64_t axis_;
  std::vector<Side> inputs_;
  Side output_;
};

class Slice : public Mover {
 public:
  explicit Slice(const LayerSource& source)
      : Mover(source, 3), axes_(source.attributes.integers("axes", -1, 0, kMaxRank - 1)) {
    for (const int64_t axis : axes_) require(std::count(axes_.begin(), axes_.end(), axis) == 1, "an axis is repeated");
  }

  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override { return {selection_of(inputs).shape}; }

  std::vector<Overlay> overlays(Operands inputs, Operands) const override {
    const auto [shape, starts, steps] = selection_of(inputs);
    int64_t offset = 0;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (steps[i] != 1) return {};
      offset = offset * inputs[0].shape[i] + starts[i];
    }
    const auto offer = view_of(shape, inputs[0].shape, offset, Overlay::Kind::output_in_input, 0);
    return offer ? std::vector{*offer} : std::vector<Overlay>{};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const auto [shape, starts, steps] = selection_of(inputs);
    StridedBox box = box_over(inputs[0], outputs[0]);
    for (size_t i = 0; i < shape.size(); ++i) {
      box.source_offset += starts[i] * box.axes[i].source_stride;
      box.axes[i].size = shape[i];
      box.axes[i].source_stride *= steps[i];
    }
    return job_of({box, type_, kernels_});
  }

 private:
  struct Selection {
    Shape shape;
    std::vector<int64_t> starts, steps;
  };

  Selection selection_of(Operands inputs) const {
    const Shape& whole = inputs[0].shape;
    const auto starts = values_of(inputs[1]), ends = values_of(inputs[2]), steps = values_of(inputs[3]);
    require(starts.size() == axes_.size() && ends.size() == axes_.size() && steps.size() == axes_.size(),
            "its bounds and its axes differ in number");
    Selection selection{whole, std::vector<int64_t>(whole.size(), 0), std::vector<int64_t>(whole.size(), 1)};
    for (size_t i = 0; i < axes_.size(); ++i) {
      require_axis(axes_[i], whole);
      require(steps[i] != 0, "one of its steps is 0");
      const int64_t size = whole[axes_[i]], step = std::clamp(steps[i], -kMaxElements, kMaxElements);
      if (size == 0) continue;
      const int64_t back = step < 0;
      const int64_t start = std::clamp<int64_t>(from_start(starts[i], size), 0, size - back);
      const int64_t end = std::clamp<int64_t>(from_start(ends[i], size), -back, size - back);
      const int64_t count = divide_up(std::max<int64_t>(back ? start - end : end - start, 0), std::abs(step));
      selection.shape[axes_[i]] = count;
      selection.starts[axes_[i]] = start;
      selection.steps[axes_[i]] = count > 1 ? step : 1;
    }
    return selection;
  }

  std::vector<int64_t> axes_;
};

const bool registered = register_layer<Concat>("concat", {.inputs = "the parts",
                                                          .formats = Formats::copies_or_converts,
                                                          .traits = kSelects | kCommutes | kJoins | kPerFrame,
                                                          .attributes = {{"axis", Holds::integer}}}) &&
                        register_layer<Slice>("slice", {.inputs = "data, starts, ends, steps",
                                                        .formats = Formats::copies,
                                                        .traits = kSelects | kCommutes | kPerFrame,
                                                        .attributes = {{"axes", Holds::integers}}});

}  // namespace
}  // namespace tidl
