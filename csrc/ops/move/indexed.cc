// Gathers and scatters in which every element, or every slice, has an index of its own.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/move/mover.h"
#include "ops/move/transfer.h"

namespace tidl {
namespace {

// Both kinds of addressing turn indices into the offsets of `count` runs of `length` elements of the data.
struct Runs {
  int64_t count, length;
  std::function<void(const int64_t* indices, int64_t* offsets)> locate;
};

// An index replaces one coordinate of its own position.
class ByElement {
 public:
  explicit ByElement(const Attributes& attributes) : axis_(attributes.integer("axis", 0, kMaxRank - 1)) {}

  Shape selected_shape(const Shape& data, const Shape& indices) const {
    require_axis(axis_, data);
    bool fits = data.size() == indices.size();
    for (int64_t i = 0; fits && i < std::ssize(data); ++i) fits = i == axis_ || indices[i] <= data[i];
    if (!fits) fail("indices of shape ", describe(indices), " do not fit data of shape ", describe(data));
    return indices;
  }

  Runs runs(const Operand& data, const Operand& indices) const {
    const auto locate = [axis = axis_, size = data.shape[axis_], strides = strides_of(data), shape = indices.shape,
                         count = indices.count()](const int64_t* index, int64_t* offsets) {
      std::array<int64_t, kMaxRank> at{};
      for (int64_t n = 0; n < count; ++n) {
        require_index(index[n], size);
        offsets[n] = (from_start(index[n], size) - at[axis]) * strides[axis];
        for (size_t i = 0; i < shape.size(); ++i) offsets[n] += at[i] * strides[i];
        for (size_t i = shape.size(); i-- && ++at[i] == shape[i];) at[i] = 0;
      }
    };
    return {indices.count(), 1, locate};
  }

 private:
  int64_t axis_;
};

// The last axis of the indices holds the leading coordinates of a slice, after the axes that both tensors share.
class ByTuple {
 public:
  explicit ByTuple(const Attributes& attributes) : batch_axes_(attributes.integer("batch_axes", 0, kMaxRank - 1)) {}

  Shape selected_shape(const Shape& data, const Shape& indices) const {
    if (batch_axes_ >= std::ssize(indices) || batch_axes_ + indices.back() > std::ssize(data) ||
        !std::equal(data.begin(), data.begin() + batch_axes_, indices.begin())) {
      fail("indices of shape ", describe(indices), " do not fit data of shape ", describe(data));
    }
    Shape shape(indices.begin(), indices.end() - 1);
    shape.insert(shape.end(), data.begin() + batch_axes_ + indices.back(), data.end());
    return shape;
  }

  Runs runs(const Operand& data, const Operand& indices) const {
    const std::span tuples = std::span(indices.shape).first(indices.shape.size() - 1);
    const auto indexed = data.shape.begin() + batch_axes_;
    const Shape sizes(indexed, indexed + indices.channels());
    const int64_t length = element_count(std::span(indexed + indices.channels(), data.shape.end()));
    const int64_t count = length ? element_count(tuples) : 0, per_batch = element_count(tuples.subspan(batch_axes_));
    const auto locate = [=](const int64_t* index, int64_t* offsets) {
      for (int64_t n = 0; n < count; ++n) {
        int64_t slice = n / per_batch;
        for (const int64_t size : sizes) {
          require_index(*index, size);
          slice = slice * size + from_start(*index++, size);
        }
        offsets[n] = slice * length;
      }
    };
    return {count, length, locate};
  }

 private:
  int64_t batch_axes_;
};

template <class Addressing>
class GatherRuns : public Mover {
 public:
  explicit GatherRuns(const LayerSource& source) : Mover(source, 1), addressing_(source.attributes) {}

  bool needs_value(size_t) const override { return false; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    return {addressing_.selected_shape(inputs[0].shape, inputs[1].shape)};
  }

  Job prepare(Operands inputs, Operands) const override {
    const Runs runs = addressing_.runs(inputs[0], inputs[1]);
    const auto gather = [runs, type = type_](const Run& run) {
      int64_t* offsets = reinterpret_cast<int64_t*>(run.shared_scratch);
      runs.locate(run.input<int64_t>(1), offsets);
      with_type(type, [&]<class T>(T) {
        for (int64_t n = 0; n < runs.count; ++n) {
          std::copy_n(run.input<T>(0) + offsets[n], runs.length, run.output<T>(0) + n * runs.length);
        }
      });
    };
    return {.run = gather, .shared_scratch = runs.count * sizeof(int64_t)};
  }

 private:
  Addressing addressing_;
};

enum class Reduction { none, add, mul, min, max };

template <class T>
T reduce(Reduction reduction, T old, T update) {
  if (reduction == Reduction::none) return update;
  // Unsigned, so that integers wrap around.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, float>;
  const T result = reduction == Reduction::add   ? static_cast<T>(Wide(old) + Wide(update))
                   : reduction == Reduction::mul ? static_cast<T>(Wide(old) * Wide(update))
                   : reduction == Reduction::min ? std::min(old, update)
                                                 : std::max(old, update);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isunordered(result, update)) return std::numeric_limits<T>::quiet_NaN();
  }
  return result;
}

// Updates are applied in their order, on one thread, since several may share a position.
template <class Addressing>
class ScatterRuns : public Mover {
 public:
  explicit ScatterRuns(const LayerSource& source)
      : Mover(source, 1, 1),
        addressing_(source.attributes),
        reduction_(
            static_cast<Reduction>(source.attributes.choice("reduction", {"none", "add", "mul", "min", "max"}))) {
    require(source.inputs.size() == 3 && source.inputs[2]->format.type == type_, "it needs updates of its data's type");
  }

  bool needs_value(size_t) const override { return false; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape selected = addressing_.selected_shape(inputs[0].shape, inputs[1].shape);
    if (inputs[2].shape != selected) {
      fail("its updates have the shape ", describe(inputs[2].shape), ", not ", describe(selected));
    }
    return {inputs[0].shape};
  }

  Job prepare(Operands inputs, Operands outputs) const override {
    const Runs runs = addressing_.runs(inputs[0], inputs[1]);
    const auto scatter = [runs, this,
                          data = Transfer(box_over(inputs[0], outputs[0]), type_, kernels_)](const Run& run) {
      int64_t* offsets = reinterpret_cast<int64_t*>(run.shared_scratch);
      runs.locate(run.input<int64_t>(1), offsets);
      data.run(run.inputs[0], run.outputs[0], run);
      with_type(type_, [&]<class T>(T) {
        const T* update = run.input<T>(2);
        for (int64_t n = 0; n < runs.count; ++n) {
          for (T& element : std::span(run.output<T>(0) + offsets[n], runs.length)) {
            element = reduce(reduction_, element, *update++);
          }
        }
      });
    };
    return {.run = scatter, .shared_scratch = runs.count * sizeof(int64_t)};
  }

 private:
  Addressing addressing_;
  Reduction reduction_;
};

const bool registered =
    register_layer<GatherRuns<ByElement>>(
        "gather_elements",
        {.inputs = "data, indices", .formats = Formats::copies, .attributes = {{"axis", Holds::integer}}}) &&
    register_layer<GatherRuns<ByTuple>>(
        "gather_nd",
        {.inputs = "data, indices", .formats = Formats::copies, .attributes = {{"batch_axes", Holds::integer}}}) &&
    register_layer<ScatterRuns<ByElement>>("scatter_elements",
                                           {.inputs = "data, indices, updates",
                                            .formats = Formats::float_only,
                                            .traits = kJoins,
                                            .attributes = {{"axis", Holds::integer}, {"reduction", Holds::text}}}) &&
    register_layer<ScatterRuns<ByTuple>>("scatter_nd",
                                         {.inputs = "data, indices, updates",
                                          .formats = Formats::float_only,
                                          .traits = kJoins,
                                          .attributes = {{"batch_axes", Holds::integer}, {"reduction", Holds::text}}});

}  // namespace
}  // namespace tidl
