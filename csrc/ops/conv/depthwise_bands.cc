// A depthwise convolution with a 3x3 or 5x5 filter, two rows at a time and straight from its input.
#include <algorithm>
#include <cstring>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int64_t kMaxRows = 5 + 2;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kMaxBlockChannels = 192;
constexpr int64_t kTaskValues = 32 << 10;

class DepthwiseBands final : public Method {
 public:
  DepthwiseBands(const Filter& filter, const Array& weights, DType operands, const Kernels& kernels)
      : filter_(filter),
        family_(kernels.family),
        kernels_(kernels.conv),
        panel_(family_.packing.panel),
        stride_(filter.strides[0]),
        taps_(filter.taps[0]),
        group_(operands == DType::u8 ? 4 : 2),
        groups_(band_groups(taps_, stride_, group_)),
        panel_weights_(taps_ * 2 * groups_ * panel_),
        weights_(divide_up(filter.outputs, panel_) * panel_weights_),
        padding_(filter.padding_pixel()) {
    visit_integers(weights, [&](auto integers) { pack(integers); });
  }

  int centre() const override { return group_ == 4 ? family_.packing.centre : 0; }

  Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
              ScratchLayout shared) const override {
    const Axis &y = geometry.y, &x = geometry.x;
    const int64_t element = size_of(filter_.input_format.type);
    Blocking blocking{.geometry = geometry, .pitch = input_pitch * element};
    // The kernel sweeps a block once for each panel, and the cache lines that panels share should last that long.
    const int64_t most_bytes = family_.caches.first * 3 / 8, values = ConvEpilogue::block_values(family_);
    const int64_t column_bytes = (taps_ + stride_) * stride_ * std::min(blocking.pitch, kLineBytes);
    blocking.pixels = even_part(x.output, most_bytes / column_bytes * x.dilation, 1);
    blocking.pixels = std::min(blocking.pixels, even_part(x.output, values / 2 / panel_, 1));
    const int64_t most_channels = epilogue.direct() ? kMaxBlockChannels : values / 2 / blocking.pixels;
    blocking.channels = even_part(filter_.outputs, most_channels, panel_);
    // A band's rows lie a dilation apart.
    blocking.bands = y.output / (2 * y.dilation) * y.dilation + std::min(y.output % (2 * y.dilation), y.dilation);
    blocking.task_bands = even_part(blocking.bands, kTaskValues / (2 * x.output * blocking.channels), 1);
    // The CPU's own prefetcher loses track of the sweeps. Where a band's new rows are one run of memory, they are
    // named.
    blocking.streams = y.input * x.input * blocking.pitch > family_.caches.second && y.dilation == 1 &&
                       input_pitch == filter_.inputs && blocking.channels >= filter_.outputs;
    blocking.padding_row.resize(x.input * blocking.pitch + kSlack);
    for (int64_t pixel = 0; pixel < x.input; ++pixel) {
      std::memcpy(&blocking.padding_row[pixel * blocking.pitch], padding_.data(), filter_.inputs * element);
    }

    ScratchLayout layout;
    ConvEpilogue lower = epilogue;
    epilogue.reserve(layout, blocking.pixels * blocking.channels);
    lower.reserve(layout, blocking.pixels * blocking.channels);
    const int64_t tasks = geometry.images * divide_up(blocking.bands, blocking.task_bands) *
                          divide_up(filter_.outputs, blocking.channels);
    auto run_all = [=, this, blocking = std::move(blocking)](const Run& run) {
      run.parallel(tasks,
                   [&](int64_t task, std::byte* scratch) { run_task(run, blocking, epilogue, lower, task, scratch); });
    };
    return {.run = std::move(run_all), .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes()};
  }

 private:
  struct Blocking {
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
      int32_t* panel = &weights_[channel / panel_ * panel_weights_ + channel % panel_];
      for (int y = 0; y < taps_; ++y) {
        for (int x = 0; x < taps_; ++x, ++source) {
          for (int row = 0; row < 2; ++row) {
            const int place = y + (stride_ == 1 ? row : 0), bytes = 4 / group_;
            auto* word = reinterpret_cast<std::byte*>(&panel[((2 * x + row) * groups_ + place / group_) * panel_]);
            const int16_t weight = *source;
            std::memcpy(word + place % group_ * bytes, &weight, bytes);
          }
        }
      }
    }
  }

  void run_task(const Run& run, const Blocking& blocking, const ConvEpilogue& upper, const ConvEpilogue& lower,
                int64_t task, std::byte* scratch) const {
    const Axis &y = blocking.geometry.y, &x = blocking.geometry.x;
    const auto [channel, channels] = take_part(task, filter_.outputs, blocking.channels);
    const auto [first_band, bands] = take_part(task, blocking.bands, blocking.task_bands);
    const int64_t image = task, channel_bytes = channel * size_of(filter_.input_format.type);
    const std::byte* rows[kMaxRows];
    Lookahead lookahead;
    DepthwiseBand band{.input_rows = rows,
                       .padding = &padding_[channel_bytes],
                       .bytes = filter_.input_format.type == DType::u8,
                       .taps = taps_,
                       .group = group_,
                       .pitch = blocking.pitch,
                       .width = x.input,
                       .stride = stride_,
                       .dilation = x.dilation,
                       .weights = &weights_[channel / panel_ * panel_weights_],
                       .columns = channels,
                       .lookahead = &lookahead};
    for (int64_t index = first_band; index < first_band + bands; ++index) {
      const int64_t line = index + index / y.dilation * y.dilation;
      for (int64_t r = 0; r < taps_ + stride_; ++r) {
        const int64_t source_y = line * stride_ + r * y.dilation - y.before;
        const bool inside = source_y >= 0 && source_y < y.input;
        const int64_t offset = (image * y.input + source_y) * x.input * blocking.pitch;
        rows[r] = (inside ? run.inputs[0] + offset : blocking.padding_row.data()) + channel_bytes;
      }
      if (blocking.streams) {
        const int64_t next_row = image * y.input + (line + 1) * stride_ + taps_ - y.before;
        lookahead = upper.lookahead(run, (image * y.output + line + 2) * x.output);
        lookahead.input = reinterpret_cast<uintptr_t>(run.inputs[0]) + next_row * x.input * blocking.pitch;
      }
      for (int64_t left = 0; left < x.output; left += blocking.pixels) {
        band.left = left * stride_ - x.before;
        band.pixels = std::min(blocking.pixels, x.output - left);
        const Block top{(image * y.output + line) * x.output + left, band.pixels, channel, channels};
        const Block bottom{top.row + y.dilation * x.output, band.pixels, channel, channels};
        upper.write(run, top, scratch, [&](const Epilogue& above) {
          if (line + y.dilation >= y.output) return kernels_.depthwise_band(band, above, above);
          lower.write(run, bottom, scratch,
                      [&](const Epilogue& below) { kernels_.depthwise_band(band, above, below); });
        });
      }
    }
  }

  const Filter& filter_;
  const Family& family_;
  const ConvKernels& kernels_;
  const int64_t panel_;
  const int64_t stride_;
  const int taps_, group_, groups_;
  const int64_t panel_weights_;
  AlignedVector<int32_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_depthwise_bands(const Filter& filter, const Array& weights, DType operands,
                                             const Kernels& kernels) {
  return std::make_unique<DepthwiseBands>(filter, weights, operands, kernels);
}

}  // namespace tidl::conv
