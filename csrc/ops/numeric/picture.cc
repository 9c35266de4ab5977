// Makes a network's picture from a camera's bytes in one pass: resize, colour matrix, clamp, and a border or a crop.
//
// The input is [N, H, W, C] with up to four channels, or luma and chroma of one and two, each at its own size. Only the
// rows that the result needs are read, and none of the frame is ever held as floats.
#include <algorithm>

#include "ops/numeric/float_layer.h"
#include "ops/numeric/resampling.h"

namespace tidl {
namespace {

constexpr int64_t kMaxChannels = 4, kMaxSide = 1 << 20;

// The part of a resized axis that the pads keep, and where it lies in the result.
struct Span {
  int64_t skipped, start, count, total;

  Span(int64_t size, int64_t before, int64_t after)
      : skipped(std::max<int64_t>(-before, 0)),
        start(std::max<int64_t>(before, 0)),
        count(size - skipped + std::min<int64_t>(after, 0)),
        total(before + size + after) {
    require(count > 0, "the pads leave nothing of the picture");
  }
};

struct PlanePlan {
  std::vector<PixelTaps> rows, columns;  // Columns count from `first_byte`.
  int64_t height, row_bytes, first_byte, bytes;
  ScratchLayout::Part<float> line;
};

class Picture : public FloatLayer {
 public:
  explicit Picture(const LayerSource& source)
      : FloatLayer(source, 1, 2),
        resampling_(source.attributes),
        size_(source.attributes.integers("size", 2, 1, kMaxSide)),
        pads_(source.attributes.integers("pads", 4, -kMaxSide, kMaxSide)),
        rows_(size_[0], pads_[0], pads_[2]),
        columns_(size_[1], pads_[1], pads_[3]),
        fill_(source.attributes.real("fill")) {
    const Attributes& attributes = source.attributes;
    attributes.choice("mode", {"linear"});
    attributes.choice("coordinates", {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
    for (size_t i = 0; i < own_inputs(); ++i) {
      const Format& format = source.inputs[i]->format;
      require(format.type == DType::u8 && !format.quantized(), "its inputs must be plain bytes");
    }
    const std::span<const float> matrix = attributes.array("matrix").as<float>();
    const std::span<const float> bias = attributes.array("bias").as<float>();
    const std::span<const float> bounds = attributes.array("bounds").as<float>();
    mix_.output_channels = std::ssize(bias);
    require(1 <= mix_.output_channels && mix_.output_channels <= kMaxChannels, "it makes one to four channels");
    input_channels_ = std::ssize(matrix) / mix_.output_channels;
    require(matrix.size() % bias.size() == 0 && 1 <= input_channels_ && input_channels_ <= kMaxChannels,
            "the matrix needs one to four columns, and a row for each bias");
    require(bounds.size() == 2 && bounds[0] <= bounds[1], "the bounds must be a least and a greatest value");
    for (int64_t i = 0; i < std::ssize(matrix); ++i) mix_.columns[i % input_channels_][i / input_channels_] = matrix[i];
    std::ranges::copy(bias, mix_.bias);
    mix_.low = bounds[0], mix_.high = bounds[1], mix_.count = columns_.count;
  }

 private:
  Shape result_shape(Operands inputs) const override {
    int64_t channels = 0;
    for (const Operand& plane : inputs.first(own_inputs())) {
      const Shape& shape = plane.shape;
      require(shape.size() == 4 && shape[0] == inputs[0].shape[0] && shape[1] && shape[2] && shape[3], "the input ",
              describe(shape), " is not a batch of images");
      channels += shape[3];
    }
    require(channels == input_channels_ && (own_inputs() == 1 || (inputs[0].channels() == 1 && channels == 3)),
            "the inputs' channels do not fit the matrix");
    return {inputs[0].shape[0], rows_.total, columns_.total, mix_.output_channels};
  }

  std::vector<PixelTaps> taps(int64_t input, int64_t output, const Span& span) const {
    const AxisTaps all = resampling_.taps({input, output, static_cast<float>(output) / static_cast<float>(input)});
    std::vector<PixelTaps> kept;
    for (int64_t i = span.skipped; i < span.skipped + span.count; ++i) {
      const int64_t first = i * all.taps, last = first + all.taps - 1;
      kept.push_back({all.indices[first], all.indices[last], all.weights[first], last > first ? all.weights[last] : 0});
    }
    return kept;
  }

  PlanePlan plan_plane(const Operand& plane, ScratchLayout& layout) const {
    const int64_t height = plane.shape[1], width = plane.shape[2], pitch = plane.pitch;
    require(width * pitch <= INT32_MAX && height <= INT32_MAX, "the input ", describe(plane.shape), " is too large");
    std::vector<PixelTaps> columns = taps(width, size_[1], columns_);
    const int32_t first = std::ranges::min(columns, {}, &PixelTaps::first).first;
    const int32_t last = std::ranges::max(columns, {}, &PixelTaps::second).second;
    for (PixelTaps& pixel : columns) pixel.first = (pixel.first - first) * pitch;
    for (PixelTaps& pixel : columns) pixel.second = (pixel.second - first) * pitch;
    const int64_t bytes = (last - first) * pitch + plane.channels();
    return {taps(height, size_[0], rows_), columns, height, width * pitch, first * pitch, bytes,
            layout.add<float>(bytes)};
  }

  // The part of a row of the result that lies inside the border.
  void mix_row(const Run& run, std::span<const PlanePlan> planes, PixelMix mix, int64_t image, int64_t row,
               float* target, std::byte* scratch) const {
    for (size_t i = 0; i < planes.size(); ++i) {
      const PlanePlan& plane = planes[i];
      const PixelTaps& pair = plane.rows[row];
      const uint8_t* bytes = run.input<uint8_t>(i) + image * plane.height * plane.row_bytes + plane.first_byte;
      kernels_.row.blend_bytes(bytes + pair.first * plane.row_bytes, bytes + pair.second * plane.row_bytes,
                               pair.first_weight, pair.second_weight, plane.bytes, plane.line.at(scratch));
      mix.sources[i] = plane.line.at(scratch), mix.taps[i] = plane.columns.data();
    }
    kernels_.row.mix_pixels(mix, target);
  }

  Job prepare_result(Operands inputs, const Shape& result, const PatchEpilogue& epilogue) const override {
    ScratchLayout layout = epilogue.scratch();
    auto planes = std::make_shared<std::vector<PlanePlan>>();
    PixelMix mix = mix_;
    for (size_t i = 0; i < own_inputs(); ++i) {
      planes->push_back(plan_plane(inputs[i], layout));
      mix.channels[i] = inputs[i].channels();
    }
    const int64_t channels = mix.output_channels, length = columns_.total * channels;
    const int64_t start = columns_.start * channels, end = start + columns_.count * channels;
    const auto line = layout.add<float>(length);
    const auto border = std::make_shared<const std::vector<float>>(length, fill_);
    const auto make_row = [=, this](const Run& run, int64_t number, std::byte* scratch) {
      float* values = line.at(scratch);
      if (const int64_t row = number % rows_.total - rows_.start; 0 <= row && row < rows_.count) {
        mix_row(run, *planes, mix, number / rows_.total, row, values + start, scratch);
        std::copy_n(border->data(), start, values);
        std::copy_n(border->data(), length - end, values + end);
      } else {
        std::ranges::copy(*border, values);
      }
      epilogue.finish(run, Patch::run(number * length, length), values, scratch);
    };
    const auto run = [=, rows = result[0] * result[1]](const Run& run) {
      parallel_ranges(run, rows, length, [&](int64_t first, int64_t last, std::byte* scratch) {
        for (int64_t number = first; number < last; ++number) make_row(run, number, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = own_inputs() > 1 ? "luma and chroma" : "pixels"};
  }

  Resampling resampling_;
  std::vector<int64_t> size_, pads_;
  Span rows_, columns_;
  float fill_;
  int64_t input_channels_;
  PixelMix mix_{};  // Without what depends on the inputs.
};

const bool registered = register_layer<Picture>(
    "picture", {.inputs = "bytes, or luma and chroma",
                .formats = Formats::any,
                .traits = kFuses,
                .attributes = {{"size", Holds::integers, kRequired, "height and width, before the pads"},
                               {"mode", Holds::text},
                               {"coordinates", Holds::text},
                               {"matrix", Holds::reals},
                               {"bias", Holds::reals},
                               {"bounds", Holds::reals},
                               {"pads", Holds::integers, kRequired, "negative ones crop"},
                               {"fill", Holds::real}}});

}  // namespace
}  // namespace tidl
