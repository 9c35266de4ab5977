// Layers that keep every element: transpose, reshape, depth_to_space and space_to_depth.
#include <algorithm>

#include "ops/move/mover.h"
#include "ops/move/transfer.h"

namespace tidl {
namespace {

class Transpose : public Layer {
 public:
  bool keeps_values() const override { return true; }
  explicit Transpose(const LayerSource& source)
      : kernels_(source.kernels), order_(source.attributes.integers("order", -1, 0, kMaxRank - 1)) {
    source.require_counts(1, 1, 1);
    for (int64_t axis = 0; axis < std::ssize(order_); ++axis) {
      require(std::count(order_.begin(), order_.end(), axis) == 1, "its order is not a permutation");
    }
    const Format &from = source.inputs[0]->format, &to = source.outputs[0]->format;
    type_ = from.type;
    const bool channels_stay = order_.empty() || order_.back() + 1 == std::ssize(order_);
    if (from.per_channel() || to.per_channel() ? !channels_stay || from != to : !same_codes(from, to, 0, 1)) {
      from_.emplace(from, kernels_);
      to_.emplace(to, kernels_);
    }
  }

  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    require(inputs[0].shape.size() == order_.size(), "its input must have rank ", order_.size());
    Shape shape;
    for (const int64_t axis : order_) shape.push_back(inputs[0].shape[axis]);
    return {shape};
  }

  // Moving only axes of one element changes nothing in memory.
  std::vector<Overlay> overlays(Operands inputs, Operands) const override {
    std::vector<int64_t> moved = order_;
    std::erase_if(moved, [&](int64_t axis) { return inputs[0].shape[axis] == 1; });
    if (from_ || !std::is_sorted(moved.begin(), moved.end())) return {};
    return {{Overlay::Kind::output_in_input, 0, 0, false}};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const auto source_strides = strides_of(inputs[0]), target_strides = strides_of(outputs[0]);
    StridedBox box;
    for (size_t i = 0; i < order_.size(); ++i) {
      box.axes.push_back({outputs[0].shape[i], source_strides[order_[i]], target_strides[i]});
    }
    if (!from_) return job_of({box, type_, kernels_});
    const size_t channel_axis = std::max_element(order_.begin(), order_.end()) - order_.begin();
    return job_of({box, Conversion{&*from_, &*to_, channel_axis}, kernels_});
  }

 private:
  const Kernels& kernels_;
  std::vector<int64_t> order_;
  DType type_;
  std::optional<Codec> from_, to_;
};

class Reshape : public Mover {
 public:
  bool keeps_values() const override { return true; }
  explicit Reshape(const LayerSource& source) : Mover(source, 1) {
    if (source.attributes.has("zero_copies")) {
      zero_copies_ = source.attributes.integers("zero_copies", -1, -1, kMaxRank - 1);
    }
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const auto target = values_of(inputs[1]);
    require(target.size() <= kMaxRank, "its target has rank ", target.size(), "; the limit is ", kMaxRank);
    Shape shape(target.begin(), target.end());
    for (size_t i = 0; i < std::min(shape.size(), zero_copies_.size()); ++i) {
      if (shape[i] != 0 || zero_copies_[i] < 0) continue;
      require_axis(zero_copies_[i], inputs[0].shape);
      shape[i] = inputs[0].shape[zero_copies_[i]];
    }
    if (const auto inferred = std::find(shape.begin(), shape.end(), -1); inferred != shape.end()) {
      *inferred = 1;
      require(element_count(shape) > 0, "beside a size of 0, the size -1 in ", describe(target), " could be anything");
      *inferred = inputs[0].count() / element_count(shape);
    }
    if (element_count(shape) != inputs[0].count()) {
      fail("the shape ", describe(inputs[0].shape), " cannot become ", describe(target));
    }
    return {shape};
  }

  std::vector<Overlay> overlays(Operands, Operands) const override {
    return {{Overlay::Kind::output_in_input, 0, 0, false}};
  }

  Job prepare(Operands inputs, Operands) const override {
    return job_of({StridedBox{{{inputs[0].count(), 1, 1}}}, type_, kernels_});
  }

 private:
  std::vector<int64_t> zero_copies_;
};

// Between a deep image [N, H, W, bh * bw * C] and a wide one [N, H * bh, W * bw, C].
template <bool kToSpace>
class Blocks : public Mover {
 public:
  explicit Blocks(const LayerSource& source)
      : Mover(source, 0), blocks_(source.attributes.integers("blocks", 2, 1, 1 << 15)) {}

  bool takes_pitched() const override { return true; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape& in = inputs[0].shape;
    const int64_t height = blocks_[0], width = blocks_[1];
    if (in.size() != 4 || (kToSpace ? in[3] % (height * width) : in[1] % height + in[2] % width)) {
      fail("the shape ", describe(in), " does not divide into blocks of ", height, " by ", width);
    }
    if (kToSpace) return {{in[0], in[1] * height, in[2] * width, in[3] / (height * width)}};
    return {{in[0], in[1] / height, in[2] / width, in[3] * height * width}};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const Operand &deep = kToSpace ? inputs[0] : outputs[0], &wide = kToSpace ? outputs[0] : inputs[0];
    const auto in_deep = strides_of(deep), in_wide = strides_of(wide);
    StridedBox box{{{deep.shape[0] * deep.shape[1], in_deep[1], blocks_[0] * in_wide[1]},
                    {blocks_[0], blocks_[1] * wide.channels(), in_wide[1]},
                    {deep.shape[2], in_deep[2], blocks_[1] * in_wide[2]},
                    {blocks_[1], wide.channels(), in_wide[2]},
                    {wide.channels(), 1, 1}}};
    if (!kToSpace) {
      for (Axis& axis : box.axes) std::swap(axis.source_stride, axis.target_stride);
      std::swap(box.axes[1], box.axes[2]);
    }
    return job_of({box, type_, kernels_});
  }

 private:
  std::vector<int64_t> blocks_;
};

const bool registered =
    register_layer<Transpose>("transpose", {.inputs = "data",
                                            .formats = Formats::copies_or_converts,
                                            .traits = kSelects | kCommutes | kReorders | kCheap | kPerFrame,
                                            .attributes = {{"order", Holds::integers}}}) &&
    register_layer<Reshape>("reshape", {.inputs = "data, shape",
                                        .formats = Formats::copies,
                                        .traits = kSelects | kCommutes | kReorders | kSizedByInput | kCheap | kPerFrame,
                                        .attributes = {{"zero_copies", Holds::integers, kOptional}}}) &&
    register_layer<Blocks<true>>("depth_to_space", {.inputs = "image",
                                                    .formats = Formats::copies,
                                                    .traits = kSelects | kCommutes | kPerFrame,
                                                    .attributes = {{"blocks", Holds::integers}}}) &&
    register_layer<Blocks<false>>("space_to_depth", {.inputs = "image",
                                                     .formats = Formats::copies,
                                                     .traits = kSelects | kCommutes | kPerFrame,
                                                     .attributes = {{"blocks", Holds::integers}}});

}  // namespace
}  // namespace tidl
