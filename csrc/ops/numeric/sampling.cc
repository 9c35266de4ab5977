// Layers that read an NHWC image at positions that another tensor gives.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/numeric/float_layer.h"

namespace tidl {
namespace {

enum Interpolation { kNearest, kLinear, kCubic };
enum Border { kZeros, kEdge, kMirrorAtEdges, kMirrorAtCentres };

// The pixels along one axis that a coordinate reads. Those that count as zero are left out.
struct Taps {
  static constexpr int kMost = 4;

  Taps(float coordinate, int64_t size, Interpolation interpolation, Border border) {
    constexpr float kFar = 1 << 30, a = -0.75f;
    const float x = coordinate > -kFar ? std::min(coordinate, kFar) : -kFar;
    const float below = interpolation == kNearest ? std::rint(x) : std::floor(x), t = x - below;
    const auto add = [&](int offset, float weight) {
      const int64_t index = place(static_cast<int64_t>(below) + offset, size, border);
      if (0 <= index && index < size) indices[count] = index, weights[count++] = weight;
    };
    const auto near = [](float d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
    const auto far = [](float d) { return (((d - 5) * d + 8) * d - 4) * a; };
    if (interpolation == kNearest) add(0, 1);
    if (interpolation == kLinear) add(0, 1 - t), add(1, t);
    if (interpolation == kCubic) add(-1, far(t + 1)), add(0, near(t)), add(1, near(1 - t)), add(2, far(2 - t));
  }

  static int64_t place(int64_t index, int64_t size, Border border) {
    if (border == kZeros || size == 0 || (0 <= index && index < size)) return index;
    if (border == kEdge || size == 1) return index < 0 ? 0 : size - 1;
    const int64_t period = border == kMirrorAtEdges ? 2 * size : 2 * size - 2,
                  phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (border == kMirrorAtEdges);
  }

  int count = 0;
  int64_t indices[kMost];
  float weights[kMost];
};

// The first input of a prepared layer.
class Image {
 public:
  Image(const Codec& codec, const RowKernels& kernels, const Operand& operand, ScratchLayout& layout)
      : height(operand.shape[1]),
        width(operand.shape[2]),
        channels(operand.channels()),
        codec_(&codec),
        kernels_(&kernels),
        pitch_(operand.pitch),
        loaded_(layout.add<float>(kMostPixels * channels)) {}

  // Channels [first, first + count) of the weighted sum of the pixels, row by row.
  void sample(const Run& run, int64_t image, const Taps& rows, const Taps& columns, float gain, int64_t first,
              int64_t count, float* target, std::byte* scratch) const {
    const float* pixels[kMostPixels];
    float weights[kMostPixels];
    int taps = 0;
    for (int r = 0; r < rows.count; ++r) {
      for (int c = 0; c < columns.count; ++c, ++taps) {
        const int64_t pixel = (image * height + rows.indices[r]) * width + columns.indices[c];
        weights[taps] = rows.weights[r] * columns.weights[c] * gain;
        if (codec_->format().type == DType::f32) {
          pixels[taps] = run.input<float>(0) + pixel * pitch_ + first;
        } else {
          codec_->load(run.inputs[0], pitch_, {pixel, 1, first, count}, loaded_.at(scratch) + taps * count);
          pixels[taps] = loaded_.at(scratch) + taps * count;
        }
      }
    }
    if (taps) return kernels_->blend(pixels, weights, taps, 0, count, target);
    std::fill_n(target, count, 0.0f);
  }

  int64_t height, width, channels;

 private:
  static constexpr int kMostPixels = Taps::kMost * Taps::kMost;

  const Codec* codec_;
  const RowKernels* kernels_;
  int64_t pitch_;
  ScratchLayout::Part<float> loaded_;
};

void require_images(const Shape& image, const Shape& positions, int64_t numbers) {
  require(image.size() == 4 && positions.size() == 4 && image[0] == positions[0] && positions[3] == numbers,
          "the positions ", describe(positions), " do not fit the image ", describe(image));
}

// The second input is [N, H, W, 2]: x and y, from -1 to 1.
class GridSample : public FloatLayer {
 public:
  explicit GridSample(const LayerSource& source)
      : FloatLayer(source, 2, 2),
        grid_(source.inputs[1]->format, kernels_),
        interpolation_(static_cast<Interpolation>(source.attributes.choice("mode", {"nearest", "linear", "cubic"}))),
        border_(static_cast<Border>(source.attributes.choice("padding", {"zeros", "border", "reflection"}))),
        align_corners_(source.attributes.integer("align_corners", 0, 1)) {
    if (border_ == kMirrorAtEdges && align_corners_) border_ = kMirrorAtCentres;
  }

 private:
  Shape result_shape(Operands inputs) const override {
    const Shape& grid = inputs[1].shape;
    require_images(inputs[0].shape, grid, 2);
    return {grid[0], grid[1], grid[2], inputs[0].channels()};
  }

  Taps taps(float position, int64_t size) const {
    const float length = size;
    const float x = align_corners_ ? (position + 1) / 2 * (length - 1) : ((position + 1) * length - 1) / 2;
    return {x, size, interpolation_, border_};
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    ScratchLayout layout = epilogue.scratch();
    const Image image(input_, kernels_.row, inputs[0], layout);
    const Source grid(grid_, 1, inputs[1]);
    const int64_t channels = image.channels, pixels = inputs[1].rows(), image_pixels = result[1] * result[2];
    const int64_t piece = divide_up(kPieceFloats / 2, channels);
    const auto positions = layout.add<float>(2 * piece), results = layout.add<float>(piece * channels);
    const auto run = [=, this](const Run& run) {
      run.parallel(divide_up(pixels, piece), [&](int64_t task, std::byte* scratch) {
        const int64_t first = task * piece, count = std::min(piece, pixels - first);
        grid.load(run, Patch::run(2 * first, 2 * count), positions.at(scratch));
        for (int64_t i = 0; i < count; ++i) {
          const float* position = positions.at(scratch) + 2 * i;
          image.sample(run, (first + i) / image_pixels, taps(position[1], image.height), taps(position[0], image.width),
                       1, 0, channels, results.at(scratch) + i * channels, scratch);
        }
        epilogue.finish(run, Patch::run(first * channels, count * channels), results.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  Codec grid_;
  Interpolation interpolation_;
  Border border_;
  bool align_corners_;
};

// The windows of a deformable convolution, as the channels of one pixel: by group, then tap, then channel.
// The second input has y and x offsets by offset group and tap. The third, if there is one, has their gains.
class DeformedWindows : public FloatLayer {
 public:
  explicit DeformedWindows(const LayerSource& source)
      : FloatLayer(source, 2, 3),
        kernel_(source.attributes.integers("kernel", 2, 1, kLimit)),
        strides_(source.attributes.integers("strides", 2, 1, kLimit)),
        dilations_(source.attributes.integers("dilations", 2, 1, kLimit)),
        pads_(source.attributes.integers("pads", 4, 0, kLimit)),
        groups_(source.attributes.integer("groups", 1, kMaxElements)),
        offset_groups_(source.attributes.integer("offset_groups", 1, kLimit)),
        taps_(kernel_[0] * kernel_[1]) {
    for (size_t input = 1; input < own_inputs(); ++input) codecs_.emplace_back(source.inputs[input]->format, kernels_);
  }

 private:
  static constexpr int64_t kLimit = 1 << 15;

  Shape result_shape(Operands inputs) const override {
    const Shape &image = inputs[0].shape, &offsets = inputs[1].shape;
    require_images(image, offsets, 2 * offset_groups_ * taps_);
    require(image[3] % groups_ == 0 && image[3] % offset_groups_ == 0, "the channels do not divide into the groups");
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t room = image[axis + 1] + pads_[axis] + pads_[axis + 2] - (kernel_[axis] - 1) * dilations_[axis] - 1;
      require(room >= 0 && offsets[axis + 1] == room / strides_[axis] + 1, "the offsets do not fit the output");
    }
    Shape shape = {offsets[0], offsets[1], offsets[2], offset_groups_ * taps_};
    require(codecs_.size() == 1 || inputs[2].shape == shape, "the mask does not fit the offsets");
    shape[3] = taps_ * image[3];
    return shape;
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    ScratchLayout layout = epilogue.scratch();
    const Image image(input_, kernels_.row, inputs[0], layout);
    const int64_t points = offset_groups_ * taps_, outputs = result[3], height = result[1], width = result[2];
    const int64_t group = image.channels / groups_, offset_group = image.channels / offset_groups_;
    const int64_t part = std::gcd(group, offset_group), pixels = inputs[1].rows();
    const Source offset_source(codecs_[0], 1, inputs[1]);
    const auto gain_source = codecs_.size() > 1 ? std::optional(Source(codecs_[1], 2, inputs[2])) : std::nullopt;
    const auto offsets = layout.add<float>(2 * points), gains = layout.add<float>(points);
    const auto results = layout.add<float>(outputs);

    const auto sample_window = [=, this](const Run& run, int64_t pixel, std::byte* scratch) {
      offset_source.load(run, Patch::run(pixel * 2 * points, 2 * points), offsets.at(scratch));
      if (gain_source) gain_source->load(run, Patch::run(pixel * points, points), gains.at(scratch));
      const int64_t top = pixel / width % height * strides_[0] - pads_[0],
                    left = pixel % width * strides_[1] - pads_[1];
      for (int64_t channel = 0; channel < image.channels; channel += part) {
        for (int64_t tap = 0; tap < taps_; ++tap) {
          const int64_t point = channel / offset_group * taps_ + tap;
          const float y = static_cast<float>(top + tap / kernel_[1] * dilations_[0]) + offsets.at(scratch)[2 * point];
          const float x =
              static_cast<float>(left + tap % kernel_[1] * dilations_[1]) + offsets.at(scratch)[2 * point + 1];
          float* target = results.at(scratch) + (channel / group * taps_ + tap) * group + channel % group;
          image.sample(run, pixel / (height * width), {y, image.height, kLinear, kZeros},
                       {x, image.width, kLinear, kZeros}, gain_source ? gains.at(scratch)[point] : 1, channel, part,
                       target, scratch);
        }
      }
      epilogue.finish(run, Patch::run(pixel * outputs, outputs), results.at(scratch), scratch);
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, pixels, 8 * outputs, [&](int64_t first, int64_t end, std::byte* scratch) {
        for (int64_t pixel = first; pixel < end; ++pixel) sample_window(run, pixel, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  std::vector<int64_t> kernel_, strides_, dilations_, pads_;
  int64_t groups_, offset_groups_, taps_;
  std::vector<Codec> codecs_;  // Of the offsets and the gains.
};

const bool registered =
    register_layer<GridSample>(
        "grid_sample",
        {.inputs = "image, positions",
         .formats = Formats::any,
         .traits = kFuses,
         .attributes = {{"mode", Holds::text}, {"padding", Holds::text}, {"align_corners", Holds::integer}}}) &&
    register_layer<DeformedWindows>("deformed_windows", {.inputs = "image, offsets, [gains]",
                                                         .formats = Formats::any,
                                                         .traits = kTakesFunction,
                                                         .attributes = {{"kernel", Holds::integers},
                                                                        {"strides", Holds::integers},
                                                                        {"dilations", Holds::integers},
                                                                        {"pads", Holds::integers},
                                                                        {"groups", Holds::integer},
                                                                        {"offset_groups", Holds::integer}}});

}  // namespace
}  // namespace tidl
