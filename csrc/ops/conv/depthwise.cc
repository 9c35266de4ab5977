// A depthwise convolution, a row at a time. Each input row is paired once (see PairRun) into a small ring, from which
// all the output rows that need it read. A task's strip of pixels and channels keeps that ring in the first-level
// cache.
#include <algorithm>
#include <numeric>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int64_t kRingBytes = 18 << 10;
constexpr int64_t kMaxStripChannels = 192;
constexpr int64_t kMaxTaps = 63;
constexpr int64_t kMaxSpread = 256;  // Larger strides and dilations would fill the ring with pairs that nothing reads.
constexpr int64_t kPixelUnit = 4;

// Pair i holds the pixels i * spacing and i * spacing + dilation, counted from a strip's first input pixel.
struct Pairing {
  explicit Pairing(const Filter& filter)
      : two_phases(filter.strides[1] == 1 && filter.dilations[1] == 1),
        per_row(two_phases ? filter.taps[1] / 2 + 1 : divide_up(filter.taps[1], 2)),
        spacing(two_phases ? 2 : std::gcd(filter.strides[1], 2 * filter.dilations[1])),
        step(filter.strides[1] / spacing),
        pair_step(2 * filter.dilations[1] / spacing) {}

  int64_t pairs_for(int64_t pixels) const {
    return (two_phases ? (pixels - 1) / 2 : (pixels - 1) * step) + (per_row - 1) * pair_step + 1;
  }

  bool two_phases;
  int64_t per_row, spacing, step, pair_step;
};

class Depthwise final : public Method {
 public:
  Depthwise(const Filter& filter, const Array& weights, const ConvKernels& kernels)
      : filter_(filter),
        kernels_(kernels),
        pairing_(filter),
        panel_weights_(filter.taps[0] * pairing_.per_row * (pairing_.two_phases ? 2 : 1) * 2 * kPanel),
        weights_(divide_up(filter.outputs, kPanel) * panel_weights_),
        padding_(filter.padding_pixel(filter.input_format.type)) {
    visit_integers(weights, [&](auto integers) { pack(integers); });
    if (kernels.arrange_i16) kernels.arrange_i16(weights_.data(), std::ssize(weights_));
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, Outlet outlet, ScratchLayout shared) const override {
    const Axis &y = geometry.y, &x = geometry.x;
    Strips strips{.geometry = geometry, .pitch = input_pitch * size_of(filter_.input_format.type)};
    const int64_t least_pixels = std::min<int64_t>(round_up(x.output, kPixelUnit), 16);
    const auto ring_bytes = [&](int64_t pixels) { return y.taps * pairing_.pairs_for(pixels) * 4; };  // Per channel.
    const int64_t most_channels = std::clamp<int64_t>(kRingBytes / ring_bytes(least_pixels), 64, kMaxStripChannels);
    strips.channels = even_part(filter_.outputs, most_channels, kPanel);
    int64_t most_pixels = least_pixels;
    while (ring_bytes(most_pixels + kPixelUnit) * strips.channels <= kRingBytes) most_pixels += kPixelUnit;
    strips.pixels = even_part(x.output, most_pixels, kPixelUnit);
    // Every band pairs its first rows anew, so there are only as many as it takes to keep several threads busy.
    const int64_t per_band = divide_up(x.output, strips.pixels) * divide_up(filter_.outputs, strips.channels);
    const int64_t wanted_bands = round_up(divide_up(8, per_band), 2);
    const int64_t bands = std::clamp<int64_t>(wanted_bands, 1, std::max<int64_t>(y.output / 12, 1));
    strips.rows = std::min<int64_t>(divide_up(y.output, bands), 40);
    strips.row_shorts = pairing_.pairs_for(strips.pixels) * strips.channels * 2;

    ScratchLayout layout;
    strips.ring = layout.add<int16_t>(y.taps * strips.row_shorts);
    outlet.reserve(layout, strips.pixels * strips.channels);
    const int64_t tasks = geometry.images * divide_up(y.output, strips.rows) * per_band;
    auto run_all = [=, this](const Run& run) {
      run.parallel(tasks, [&](int64_t task, std::byte* scratch) { run_strip(run, strips, outlet, task, scratch); });
    };
    return {.run = run_all, .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes(), .method = "depthwise"};
  }

 private:
  struct Strips {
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
      int16_t* panel = &weights_[channel / kPanel * panel_weights_ + channel % kPanel * 2];
      for (int64_t y = 0; y < filter_.taps[0]; ++y) {
        for (int64_t x = 0; x < filter_.taps[1]; ++x, ++source) {
          for (int64_t phase = 0; phase < phases; ++phase) {
            const int64_t pair = y * pairing_.per_row + (x + phase) / 2;
            panel[(pair * phases + phase) * 2 * kPanel + (x + phase) % 2] = *source;
          }
        }
      }
    }
  }

  // Pairs one input row from pixel `left` on. A null `line` lies in the padding.
  void pair_row(const Strips& strips, const std::byte* line, const std::byte* padding, int64_t left, int64_t pairs,
                int64_t panels, int16_t* target) const {
    const Axis& x = strips.geometry.x;
    const int64_t width = line ? x.input : 0, spacing = pairing_.spacing;
    const auto pair = filter_.input_format.type == DType::u8 ? kernels_.pair_u8 : kernels_.pair_i16;
    while (pairs > 0) {
      PairRun run{padding, 0, padding, 0, pairs, panels, target};
      const auto aim = [&](int64_t pixel, const std::byte*& source, int64_t& step) {
        if (pixel >= width) return;
        if (pixel >= 0) source = line + pixel * strips.pitch, step = spacing * strips.pitch;
        const int64_t distance = pixel < 0 ? -pixel : width - pixel;
        run.pairs = std::min(run.pairs, spacing == 2 ? (distance + 1) / 2 : divide_up(distance, spacing));
      };
      aim(left, run.first, run.first_step);
      aim(left + x.dilation, run.second, run.second_step);
      pair(run);
      left += run.pairs * spacing, pairs -= run.pairs, target += run.pairs * panels * 2 * kPanel;
    }
  }

  void run_strip(const Run& run, const Strips& strips, const Outlet& outlet, int64_t task, std::byte* scratch) const {
    const Axis &y = strips.geometry.y, &x = strips.geometry.x;
    const auto [channel, channels] = take_part(task, filter_.outputs, strips.channels);
    const auto [left, pixels] = take_part(task, x.output, strips.pixels);
    const auto [top, rows] = take_part(task, y.output, strips.rows);
    const int64_t image = task, channel_bytes = channel * size_of(filter_.input_format.type);

    int16_t* ring[kMaxTaps];
    for (int64_t tap = 0; tap < y.taps; ++tap) ring[tap] = strips.ring.at(scratch) + tap * strips.row_shorts;
    const DepthwiseRow row{.input_rows = ring,
                           .row_count = y.taps,
                           .taps = x.taps,
                           .pairs = pairing_.per_row,
                           .step = pairing_.step,
                           .pair_step = pairing_.pair_step,
                           .two_phases = pairing_.two_phases,
                           .weights = &weights_[channel / kPanel * panel_weights_],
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
          const int64_t offset = (image * y.input + source_y) * x.input * strips.pitch + channel_bytes;
          pair_row(strips, inside ? run.inputs[0] + offset : nullptr, &padding_[channel_bytes],
                   left * x.stride - x.before, pairing_.pairs_for(pixels), divide_up(channels, kPanel), ring[tap]);
        }
        const Block block{(image * y.output + line) * x.output + left, pixels, channel, channels};
        outlet.write(run, block, scratch, [&](const Sink& sink) { kernels_.depthwise(row, sink); });
      }
    }
  }

  const Filter& filter_;
  const ConvKernels& kernels_;
  const Pairing pairing_;
  const int64_t panel_weights_;
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

bool suits_depthwise(const Filter& filter, const WeightSums& sums) {
  // The kernels never carry, so the sum of the raw codes must fit 32 bits beside a 16-bit offset.
  const bool fits = !sums.wide || sums.largest_magnitude <= 0xffff;
  return filter.depthwise() && fits && std::max(filter.taps[0], filter.taps[1]) <= kMaxTaps &&
         std::max(filter.strides[1], filter.dilations[1]) <= kMaxSpread;
}

std::unique_ptr<Method> make_depthwise(const Filter& filter, const Array& weights, const ConvKernels& kernels) {
  return std::make_unique<Depthwise>(filter, weights, kernels);
}

}  // namespace tidl::conv
