// A depthwise convolution, a row at a time. Each input row is paired once (see PairRun) into a small ring, from which
// all the output rows that need it read. A task's block of pixels and channels keeps that ring in the first-level
// cache.
#include <algorithm>
#include <numeric>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int64_t kMaxBlockChannels = 192;
constexpr int64_t kPixelUnit = 4;

// Pair i holds the pixels i * spacing and i * spacing + dilation, counted from a block's first input pixel.
struct Pairing {
  explicit Pairing(const Filter& filter)
      : two_phases(filter.strides[1] == 1 && filter.dilations[1] == 1),
        per_row(two_phases ? filter.taps[1] / 2 + 1 : divide_up(filter.taps[1], 2)),
        spacing(two_phases ? 2 : std::gcd(filter.strides[1], 2 * filter.dilations[1])),
        pixel_stride(filter.strides[1] / spacing),
        pair_stride(2 * filter.dilations[1] / spacing) {}

  int64_t pairs_for(int64_t pixels) const {
    return (two_phases ? (pixels - 1) / 2 : (pixels - 1) * pixel_stride) + (per_row - 1) * pair_stride + 1;
  }

  bool two_phases;
  int64_t per_row, spacing, pixel_stride, pair_stride;
};

class Depthwise final : public Method {
 public:
  Depthwise(const Filter& filter, const Array& weights, const Kernels& kernels)
      : filter_(filter),
        family_(kernels.family),
        kernels_(kernels.conv),
        panel_(family_.packing.panel),
        pairing_(filter),
        panel_weights_(filter.taps[0] * pairing_.per_row * (pairing_.two_phases ? 2 : 1) * 2 * panel_),
        weights_(divide_up(filter.outputs, panel_) * panel_weights_),
        padding_(filter.padding_pixel()) {
    visit_integers(weights, [&](auto integers) { pack(integers); });
    if (kernels_.arrange_i16) kernels_.arrange_i16(weights_.data(), std::ssize(weights_));
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
              ScratchLayout shared) const override {
    const Axis &y = geometry.y, &x = geometry.x;
    Blocking blocking{.geometry = geometry, .pitch = input_pitch * size_of(filter_.input_format.type)};
    const int64_t most_bytes = family_.caches.first * 9 / 16;
    const int64_t least_pixels = std::min<int64_t>(round_up(x.output, kPixelUnit), 16);
    const auto ring_bytes = [&](int64_t pixels) { return y.taps * pairing_.pairs_for(pixels) * 4; };  // Per channel.
    const int64_t most_channels = std::clamp<int64_t>(most_bytes / ring_bytes(least_pixels), 64, kMaxBlockChannels);
    blocking.channels = even_part(filter_.outputs, most_channels, panel_);
    int64_t most_pixels = least_pixels;
    while (ring_bytes(most_pixels + kPixelUnit) * blocking.channels <= most_bytes) most_pixels += kPixelUnit;
    blocking.pixels = even_part(x.output, most_pixels, kPixelUnit);
    // Every band pairs its first rows anew, so there are only as many as it takes to keep several threads busy.
    const int64_t per_band = divide_up(x.output, blocking.pixels) * divide_up(filter_.outputs, blocking.channels);
    const int64_t wanted_bands = round_up(divide_up(8, per_band), 2);
    const int64_t bands = std::clamp<int64_t>(wanted_bands, 1, std::max<int64_t>(y.output / 12, 1));
    blocking.rows = std::min<int64_t>(divide_up(y.output, bands), 40);
    blocking.row_shorts = pairing_.pairs_for(blocking.pixels) * blocking.channels * 2;

    ScratchLayout layout;
    blocking.ring = layout.add<int16_t>(y.taps * blocking.row_shorts);
    epilogue.reserve(layout, blocking.pixels * blocking.channels);
    const int64_t tasks = geometry.images * divide_up(y.output, blocking.rows) * per_band;
    auto run_all = [=, this](const Run& run) {
      run.parallel(tasks, [&](int64_t task, std::byte* scratch) { run_task(run, blocking, epilogue, task, scratch); });
    };
    return {.run = run_all, .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes()};
  }

 private:
  struct Blocking {
    Geometry geometry;
    int64_t pitch;  // Of the input, in bytes.
    int64_t channels = 0, pixels = 0, rows = 0, row_shorts = 0;
    ScratchLayout::Part<int16_t> ring = {};
  };

  template <class Weight>
  void pack(std::span<const Weight> stored) {
    const int64_t phases = pairing_.two_phases ? 2 : 1;
    const Weight* source = stored.data();
    for (int64_t channel = 0; channel < filter_.outputs; ++channel) {
      int16_t* panel = &weights_[channel / panel_ * panel_weights_ + channel % panel_ * 2];
      for (int64_t y = 0; y < filter_.taps[0]; ++y) {
        for (int64_t x = 0; x < filter_.taps[1]; ++x, ++source) {
          for (int64_t phase = 0; phase < phases; ++phase) {
            const int64_t pair = y * pairing_.per_row + (x + phase) / 2;
            panel[(pair * phases + phase) * 2 * panel_ + (x + phase) % 2] = *source;
          }
        }
      }
    }
  }

  // Pairs one input row from pixel `left` on. A null `line` lies in the padding.
  void pair_row(const Blocking& blocking, const std::byte* line, const std::byte* padding, int64_t left, int64_t pairs,
                int64_t panels, int16_t* target) const {
    const Axis& x = blocking.geometry.x;
    const int64_t width = line ? x.input : 0, spacing = pairing_.spacing;
    const auto pair = filter_.input_format.type == DType::u8 ? kernels_.pair_u8 : kernels_.pair_i16;
    while (pairs > 0) {
      PairRun run{padding, 0, padding, 0, pairs, panels, target};
      const auto aim = [&](int64_t pixel, const std::byte*& source, int64_t& pixel_stride) {
        if (pixel >= width) return;
        if (pixel >= 0) source = line + pixel * blocking.pitch, pixel_stride = spacing * blocking.pitch;
        const int64_t distance = pixel < 0 ? -pixel : width - pixel;
        run.pairs = std::min(run.pairs, spacing == 2 ? (distance + 1) / 2 : divide_up(distance, spacing));
      };
      aim(left, run.first, run.first_stride);
      aim(left + x.dilation, run.second, run.second_stride);
      pair(run);
      left += run.pairs * spacing, pairs -= run.pairs, target += run.pairs * panels * 2 * panel_;
    }
  }

  void run_task(const Run& run, const Blocking& blocking, const ConvEpilogue& epilogue, int64_t task,
                std::byte* scratch) const {
    const Axis &y = blocking.geometry.y, &x = blocking.geometry.x;
    const auto [channel, channels] = take_part(task, filter_.outputs, blocking.channels);
    const auto [left, pixels] = take_part(task, x.output, blocking.pixels);
    const auto [top, rows] = take_part(task, y.output, blocking.rows);
    const int64_t image = task, channel_bytes = channel * size_of(filter_.input_format.type);

    int16_t* ring[kMaxDepthwiseTaps];
    for (int64_t tap = 0; tap < y.taps; ++tap) ring[tap] = blocking.ring.at(scratch) + tap * blocking.row_shorts;
    const DepthwiseRow row{.input_rows = ring,
                           .row_count = y.taps,
                           .taps = x.taps,
                           .pairs = pairing_.per_row,
                           .pixel_stride = pairing_.pixel_stride,
                           .pair_stride = pairing_.pair_stride,
                           .two_phases = pairing_.two_phases,
                           .weights = &weights_[channel / panel_ * panel_weights_],
                           .pixels = pixels,
                           .columns = channels};
    // Output rows this far apart share all their input rows but `fresh`.
    const int64_t apart = y.dilation / std::gcd(y.stride, y.dilation);
    const int64_t fresh = std::min(apart * y.stride / y.dilation, y.taps);
    for (int64_t start = top; start < top + std::min(apart, rows); ++start) {
      for (int64_t line = start; line < top + rows; line += apart) {
        std::rotate(ring, ring + fresh, ring + y.taps);
        for (int64_t tap = line == start ? 0 : y.taps - fresh; tap < y.taps; ++tap) {
          const int64_t source_y = line * y.stride + tap * y.dilation - y.before;
          const bool inside = source_y >= 0 && source_y < y.input;
          const int64_t offset = (image * y.input + source_y) * x.input * blocking.pitch + channel_bytes;
          pair_row(blocking, inside ? run.inputs[0] + offset : nullptr, &padding_[channel_bytes],
                   left * x.stride - x.before, pairing_.pairs_for(pixels), divide_up(channels, panel_), ring[tap]);
        }
        const Block block{(image * y.output + line) * x.output + left, pixels, channel, channels};
        epilogue.write(run, block, scratch, [&](const Epilogue& epilogue) { kernels_.depthwise(row, epilogue); });
      }
    }
  }

  const Filter& filter_;
  const Family& family_;
  const ConvKernels& kernels_;
  const int64_t panel_;
  const Pairing pairing_;
  const int64_t panel_weights_;
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_depthwise(const Filter& filter, const Array& weights, const Kernels& kernels) {
  return std::make_unique<Depthwise>(filter, weights, kernels);
}

}  // namespace tidl::conv
