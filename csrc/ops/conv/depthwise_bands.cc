// A depthwise convolution with a 3x3 filter, two rows at a time and straight from its input.
#include <algorithm>
#include <cstring>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int64_t kTaps = 3;
constexpr int64_t kMaxStride = 2;
constexpr int64_t kPanelWeights = kTaps * 2 * (kTaps + 1) * kPanel;
// The kernel sweeps a strip once for each panel, and the cache lines that panels share should last that long.
constexpr int64_t kStripBytes = 12 << 10;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kMaxStripChannels = 192;
constexpr int64_t kCachedBytes = 512 << 10;
constexpr int64_t kTaskValues = 32 << 10;

class DepthwiseBands final : public Method {
 public:
  DepthwiseBands(const Filter& filter, const Array& weights, const ConvKernels& kernels)
      : filter_(filter),
        kernels_(kernels),
        stride_(filter.strides[0]),
        weights_(divide_up(filter.outputs, kPanel) * kPanelWeights),
        padding_(filter.padding_pixel(filter.input_format.type)) {
    visit_integers(weights, [&](auto integers) { pack(integers); });
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, Outlet outlet, ScratchLayout shared) const override {
    const Axis &y = geometry.y, &x = geometry.x;
    const int64_t element = size_of(filter_.input_format.type);
    Strips strips{.geometry = geometry, .pitch = input_pitch * element};
    const int64_t column_bytes = (kTaps + stride_) * stride_ * std::min(strips.pitch, kLineBytes);
    strips.pixels = even_part(x.output, kStripBytes / column_bytes * x.dilation, 1);
    strips.pixels = std::min(strips.pixels, even_part(x.output, Outlet::kBlockValues / 2 / kPanel, 1));
    const int64_t most_channels = outlet.direct() ? kMaxStripChannels : Outlet::kBlockValues / 2 / strips.pixels;
    strips.channels = even_part(filter_.outputs, most_channels, kPanel);
    // A band's rows lie a dilation apart.
    strips.bands = y.output / (2 * y.dilation) * y.dilation + std::min(y.output % (2 * y.dilation), y.dilation);
    strips.task_bands = even_part(strips.bands, kTaskValues / (2 * x.output * strips.channels), 1);
    // The CPU's own prefetcher loses track of the sweeps. Where a band's new rows are one run of memory, they are
    // named.
    strips.streams = y.input * x.input * strips.pitch > kCachedBytes && y.dilation == 1 &&
                     input_pitch == filter_.inputs && strips.channels >= filter_.outputs;
    strips.padding_row.resize(x.input * strips.pitch + kSlack);
    for (int64_t pixel = 0; pixel < x.input; ++pixel) {
      std::memcpy(&strips.padding_row[pixel * strips.pitch], padding_.data(), filter_.inputs * element);
    }

    ScratchLayout layout;
    Outlet lower = outlet;
    outlet.reserve(layout, strips.pixels * strips.channels);
    lower.reserve(layout, strips.pixels * strips.channels);
    const int64_t tasks =
        geometry.images * divide_up(strips.bands, strips.task_bands) * divide_up(filter_.outputs, strips.channels);
    auto run_all = [=, this, strips = std::move(strips)](const Run& run) {
      run.parallel(tasks,
                   [&](int64_t task, std::byte* scratch) { run_task(run, strips, outlet, lower, task, scratch); });
    };
    return {.run = std::move(run_all),
            .thread_scratch = layout.bytes(),
            .shared_scratch = shared.bytes(),
            .method = "depthwise bands"};
  }

 private:
  struct Strips {
    Geometry geometry;
    int64_t pitch;  // Of the input, in bytes.
    int64_t channels = 0, pixels = 0, bands = 0, task_bands = 0;
    bool streams = false;
    AlignedVector<std::byte> padding_row = {};
  };

  template <class Weight>
  void pack(std::span<const Weight> stored) {
    const Weight* source = stored.data();
    for (int64_t channel = 0; channel < filter_.outputs; ++channel) {
      int16_t* panel = &weights_[channel / kPanel * kPanelWeights + channel % kPanel * 2];
      for (int64_t y = 0; y < kTaps; ++y) {
        for (int64_t x = 0; x < kTaps; ++x, ++source) {
          for (int64_t row = 0; row < 2; ++row) {
            const int64_t place = (2 * x + row) * (kTaps + 1) + y + row * stride_ % 2;
            panel[place / 2 * 2 * kPanel + place % 2] = *source;
          }
        }
      }
    }
  }

  void run_task(const Run& run, const Strips& strips, const Outlet& upper, const Outlet& lower, int64_t task,
                std::byte* scratch) const {
    const Axis &y = strips.geometry.y, &x = strips.geometry.x;
    const auto [channel, channels] = take_part(task, filter_.outputs, strips.channels);
    const auto [first_band, bands] = take_part(task, strips.bands, strips.task_bands);
    const int64_t image = task, channel_bytes = channel * size_of(filter_.input_format.type);
    const std::byte* rows[kTaps + kMaxStride];
    Lookahead lookahead;
    DepthwiseBand band{.input_rows = rows,
                       .padding = &padding_[channel_bytes],
                       .bytes = filter_.input_format.type == DType::u8,
                       .pitch = strips.pitch,
                       .width = x.input,
                       .stride = stride_,
                       .dilation = x.dilation,
                       .weights = &weights_[channel / kPanel * kPanelWeights],
                       .columns = channels,
                       .lookahead = &lookahead};
    for (int64_t index = first_band; index < first_band + bands; ++index) {
      const int64_t line = index + index / y.dilation * y.dilation;
      for (int64_t r = 0; r < kTaps + stride_; ++r) {
        const int64_t source_y = line * stride_ + r * y.dilation - y.before;
        const bool inside = source_y >= 0 && source_y < y.input;
        const int64_t offset = (image * y.input + source_y) * x.input * strips.pitch;
        rows[r] = (inside ? run.inputs[0] + offset : strips.padding_row.data()) + channel_bytes;
      }
      if (strips.streams) {
        const int64_t next_row = image * y.input + (line + 1) * stride_ + kTaps - y.before;
        lookahead = upper.lookahead(run, (image * y.output + line + 2) * x.output);
        lookahead.input = reinterpret_cast<uintptr_t>(run.inputs[0]) + next_row * x.input * strips.pitch;
      }
      for (int64_t left = 0; left < x.output; left += strips.pixels) {
        band.left = left * stride_ - x.before;
        band.pixels = std::min(strips.pixels, x.output - left);
        const Block top{(image * y.output + line) * x.output + left, band.pixels, channel, channels};
        const Block bottom{top.row + y.dilation * x.output, band.pixels, channel, channels};
        upper.write(run, top, scratch, [&](const Sink& above) {
          if (line + y.dilation >= y.output) return kernels_.depthwise_band(band, above, above);
          lower.write(run, bottom, scratch, [&](const Sink& below) { kernels_.depthwise_band(band, above, below); });
        });
      }
    }
  }

  const Filter& filter_;
  const ConvKernels& kernels_;
  const int64_t stride_;
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

bool suits_depthwise_bands(const Filter& filter, const WeightSums& sums, const ConvKernels& kernels) {
  const int64_t stride = filter.strides[0];
  const bool square = filter.taps == std::array{kTaps, kTaps} && filter.strides[1] == stride;
  const bool dilated = filter.dilations[0] > 1 || filter.dilations[1] > 1;
  // A dilated row is not written from left to right, so nothing would cover what a partial vector spills.
  const bool spaced = dilated ? stride == 1 && filter.outputs % (kPanel / 2) == 0 : stride <= kMaxStride;
  return kernels.depthwise_band && filter.depthwise() && !sums.wide && square && spaced;
}

std::unique_ptr<Method> make_depthwise_bands(const Filter& filter, const Array& weights, const ConvKernels& kernels) {
  return std::make_unique<DepthwiseBands>(filter, weights, kernels);
}

}  // namespace tidl::conv
