// Pooling of [N, one to three spatial axes, C]. A window is taken in two steps: its input rows are combined into one
// row, along which the window then slides.
#include <algorithm>
#include <array>
#include <limits>

#include "ops/numeric/float_layer.h"

#include "ops/padding.h"

namespace tidl {
namespace {

// One spatial axis of a prepared layer.
struct PoolAxis {
  int64_t size = 1, dilation = 1;
  std::vector<Window> windows = {{0, 1, 1}};

  int64_t outputs() const { return std::ssize(windows); }
};

// Slices, height and width; an input of lower rank lacks the first ones.
struct Geometry {
  std::array<PoolAxis, 3> axes;
  int64_t batch, channels;

  int64_t output_rows() const { return batch * axes[0].outputs() * axes[1].outputs(); }
  const Window& slice_window(int64_t row) const { return axes[0].windows[row / axes[1].outputs() % axes[0].outputs()]; }
  const Window& height_window(int64_t row) const { return axes[1].windows[row % axes[1].outputs()]; }
  // The first pixel of the input row that those taps of an output row read.
  int64_t source_pixel(int64_t row, int64_t slice_tap, int64_t height_tap) const {
    const int64_t image = row / (axes[0].outputs() * axes[1].outputs());
    const int64_t plane = image * axes[0].size + slice_window(row).first + slice_tap * axes[0].dilation;
    return (plane * axes[1].size + height_window(row).first + height_tap * axes[1].dilation) * axes[2].size;
  }
  WindowRow slide(int64_t target_pitch) const {
    return {axes[2].windows.data(), axes[2].outputs(), channels, channels, channels * axes[2].dilation, target_pitch};
  }
};

class Pool : public FloatLayer {
 protected:
  enum Op { kSum, kMean, kMeanWithPadding, kMax };

  Pool(const LayerSource& source, Op op) : FloatLayer(source, 1, 1), op_(op) {
    const Attributes& attributes = source.attributes;
    kernel_ = attributes.integers("kernel", -1, 1, kMaxElements);
    const int64_t rank = std::ssize(kernel_);
    require(1 <= rank && rank <= 3, "the kernel must have one to three axes");
    strides_ = attributes.integers("strides", rank, 1, kMaxElements);
    dilations_ = attributes.integers("dilations", rank, 1, kMaxElements);
    pads_ = attributes.integers("pads", 2 * rank, 0, kMaxElements);
    padding_ = static_cast<Padding>(attributes.choice("padding", {"explicit", "same_upper", "same_lower"}));
    ceil_mode_ = attributes.integer("ceil_mode", 0, 1);
    for (int64_t axis = 0; axis < rank; ++axis) require(extent(axis) <= kMaxElements, "the kernel is too large");
  }

 private:
  enum Padding { kExplicit, kSameUpper, kSameLower };
  struct Span {
    int64_t front, back, outputs;
  };

  int64_t extent(size_t axis) const { return (kernel_[axis] - 1) * dilations_[axis] + 1; }

  Span span(size_t axis, int64_t size) const {
    const int64_t stride = strides_[axis];
    if (padding_ != kExplicit) {
      const auto [front, back] = same_padding(size, extent(axis), stride, padding_ == kSameLower);
      return {front, back, divide_up(size, stride)};
    }
    const int64_t front = pads_[axis], back = pads_[axis + kernel_.size()], room = size + front + back - extent(axis);
    // A window that is larger than the padded input has negative room, which divides towards zero as in ONNX Runtime.
    int64_t outputs = (ceil_mode_ && room > 0 ? divide_up(room, stride) : room / stride) + 1;
    if (ceil_mode_ && (outputs - 1) * stride >= size + front) --outputs;
    require(outputs >= 0, "a window of ", extent(axis), " does not fit into an axis of ", size);
    return {front, back, outputs};
  }

  Shape result_shape(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    require(shape.size() == kernel_.size() + 2, "the input ", describe(shape), " does not match the kernel's rank");
    for (size_t axis = 0; axis < kernel_.size(); ++axis) shape[axis + 1] = span(axis, shape[axis + 1]).outputs;
    return shape;
  }

  std::shared_ptr<const Geometry> geometry(const Shape& input) const {
    Geometry geometry{{}, input.front(), input.back()};
    for (size_t axis = 0; axis < kernel_.size(); ++axis) {
      const int64_t size = input[axis + 1], dilation = dilations_[axis];
      const auto [front, back, outputs] = span(axis, size);
      PoolAxis& target = geometry.axes[axis + 3 - kernel_.size()] = {size, dilation, {}};
      for (int64_t output = 0; output < outputs; ++output) {
        const int64_t start = output * strides_[axis] - front;
        const auto taps_before = [&](int64_t limit) {
          return std::min(divide_up(std::max<int64_t>(limit - start, 0), dilation), kernel_[axis]);
        };
        const int64_t skipped = taps_before(0), taps = taps_before(size) - skipped;
        const int64_t weight = op_ == kMeanWithPadding ? taps_before(size + back) : op_ == kMean ? taps : 0;
        target.windows.push_back({static_cast<int32_t>(taps ? start + skipped * dilation : 0),
                                  static_cast<int32_t>(taps), static_cast<int32_t>(weight)});
      }
    }
    return std::make_shared<const Geometry>(std::move(geometry));
  }

  std::optional<Job> prepare_plain(Operands inputs, const Operand& output) const override {
    const Format& format = input_.format();
    if (op_ != kMax || kernel_.size() == 3 || format != output_.format() || format.type == DType::f32) return {};
    if (inputs[0].count() == 0) return {};
    return format.type == DType::u8 ? max_of_codes(kernels_.row.window_max_u8, inputs[0], output)
                                    : max_of_codes(kernels_.row.window_max_i16, inputs[0], output);
  }

  template <class Code>
  Job max_of_codes(void (*window_max)(const Code*, const WindowRow&, Code*), const Operand& input,
                   const Operand& output) const {
    const auto shared = geometry(input.shape);
    const int64_t width = shared->axes[2].size, channels = shared->channels;
    const int64_t pitch = input.pitch, output_pitch = output.pitch;
    // Down the columns, a dense row is one wide pixel.
    const int64_t runs = input.dense() ? 1 : width, run_codes = input.dense() ? width * channels : channels;
    ScratchLayout layout;
    const auto combined = layout.add<Code>(width * channels);
    const auto run = [=](const Run& run) {
      const Geometry& g = *shared;
      parallel_ranges(run, g.output_rows(), width * channels / 2, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t row = first; row < end; ++row) {
          const Window rows{0, g.height_window(row).taps, 0};
          const WindowRow down{&rows, 1, run_codes, 0, g.axes[1].dilation * width * pitch, 0};
          const Code* source = run.input<Code>(0) + g.source_pixel(row, 0, 0) * pitch;
          for (int64_t i = 0; i < runs; ++i) window_max(source + i * pitch, down, combined.at(scratch) + i * channels);
          window_max(combined.at(scratch), g.slide(output_pitch),
                     run.output<Code>(0) + row * g.axes[2].outputs() * output_pitch);
        }
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "codes"};
  }

  Job prepare_result(Operands inputs, const Shape&, const PatchEpilogue& epilogue) const override {
    const auto shared = geometry(inputs[0].shape);
    const int64_t channels = shared->channels;
    const int64_t input_row = shared->axes[2].size * channels, output_row = shared->axes[2].outputs() * channels;
    const Source source(input_, 0, inputs[0]);
    ScratchLayout layout = epilogue.scratch();
    const auto loaded = layout.add<float>(input_row), combined = layout.add<float>(input_row);
    const auto results = layout.add<float>(output_row);
    const auto pool_row = [=, this](const Run& run, int64_t row, std::byte* scratch) {
      const Geometry& g = *shared;
      const Window slice = g.slice_window(row), height = g.height_window(row);
      // A sum starts from its first row. A maximum cannot, since a NaN in that row would stay.
      bool started = op_ == kMax || slice.taps == 0 || height.taps == 0;
      if (started)
        std::fill_n(combined.at(scratch), input_row, op_ == kMax ? -std::numeric_limits<float>::infinity() : 0.0f);
      for (int64_t d = 0; d < slice.taps; ++d) {
        for (int64_t h = 0; h < height.taps; ++h, started = true) {
          const Patch patch = Patch::run(g.source_pixel(row, d, h) * channels, input_row);
          source.load(run, patch, (started ? loaded : combined).at(scratch));
          if (started) kernels_.row.accumulate(op_ == kMax, loaded.at(scratch), input_row, combined.at(scratch));
        }
      }
      if (op_ == kMax) {
        kernels_.row.window_max(combined.at(scratch), g.slide(channels), results.at(scratch));
      } else {
        const float weight = static_cast<float>(int64_t{slice.weight} * height.weight);
        kernels_.row.window_mean(combined.at(scratch), g.slide(channels), weight, results.at(scratch));
      }
      epilogue.finish(run, Patch::run(row * output_row, output_row), results.at(scratch), scratch);
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, shared->output_rows(), 4 * input_row, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t row = first; row < end; ++row) pool_row(run, row, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "float"};
  }

  Op op_;
  std::vector<int64_t> kernel_, strides_, dilations_, pads_;
  Padding padding_;
  bool ceil_mode_;
};

struct MaxPool : Pool {
  explicit MaxPool(const LayerSource& source) : Pool(source, kMax) {}
};

struct SumPool : Pool {
  explicit SumPool(const LayerSource& source)
      : Pool(source, static_cast<Op>(source.attributes.choice("divisor", {"none", "inside", "padded"}))) {}
};

std::vector<AttributeRule> window_and(std::vector<AttributeRule> more) {
  more.insert(more.begin(), {{"kernel", Holds::integers},
                             {"strides", Holds::integers},
                             {"dilations", Holds::integers},
                             {"pads", Holds::integers},
                             {"padding", Holds::text},
                             {"ceil_mode", Holds::integer}});
  return more;
}

// A maximum is much faster on codes, so no function is fused into it.
const bool registered = register_layer<MaxPool>("max_pool", {.inputs = "image of 1 to 3 spatial axes",
                                                             .formats = Formats::copies_or_converts,
                                                             .traits = kTakesFunction | kStreams | kSelects | kPerFrame,
                                                             .attributes = window_and({})}) &&
                        register_layer<SumPool>("sum_pool", {.inputs = "image of 1 to 3 spatial axes",
                                                             .formats = Formats::any,
                                                             .traits = kFuses | kStreams | kPerFrame,
                                                             .attributes = window_and({{"divisor", Holds::text}})});

}  // namespace
}  // namespace tidl
