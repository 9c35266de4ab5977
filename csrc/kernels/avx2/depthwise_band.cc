// Depthwise 3x3 filters without a pass that pairs their input. Each column of input is loaded once, paired
// vertically in registers, and added to the sums of all the pixels of both output rows that it reaches.
#include "kernels/avx2/depthwise_band.h"

#include "kernels/avx2/pairs.h"
#include "kernels/avx2/sink.h"
#include "kernels/portable/conv.h"

namespace tidl::avx2 {
namespace {

constexpr int kTaps = 3;
constexpr int kRowPairs = 2;  // That an output row reads.

// sums = earlier + the products of neighbouring 16-bit lanes. In assembly for the reasons given at add_pairs.
[[gnu::always_inline]] inline void continue_sums(__m256i& sums, __m256i earlier, __m256i pair, const __m256i_u* taps) {
  __m256i products;
  asm volatile("vpmaddwd %4, %3, %1; vpaddd %1, %2, %0"
               : "=x"(sums), "=&x"(products)
               : "x"(earlier), "x"(pair), "m"(*taps));
}

// As much of the next band as one step takes of this one.
template <int kInputBytes>
[[gnu::always_inline]] inline void fetch(Lookahead& ahead) {
  const auto line = [](uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); };
  TIDL_UNROLL for (int i = 0; i < kInputBytes; i += 64) line(ahead.input + i);
  line(ahead.output);
  ahead.input += kInputBytes, ahead.output += ahead.output_step;
}

// Slides along the band, for kVectors vectors of channels.
template <class Input, int kStride, int kVectors>
class Window {
 public:
  [[gnu::always_inline]] Window(const DepthwiseBand& band, int64_t column, PanelConstants<kVectors>& constants)
      : constants_(constants),
        padding_(reinterpret_cast<const Input*>(band.padding) + column),
        weights_(reinterpret_cast<const __m256i_u*>(band.weights) + column / kPanel * kTaps * kRowPairs * 4),
        step_(band.dilation * band.pitch),
        end_(band.width * band.pitch) {
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows_[r] = band.input_rows[r] + column * sizeof(Input);
  }

  // Takes in the columns that the first pixel shares with the next ones.
  [[gnu::always_inline]] void start(int64_t first_byte) {
    at_ = first_byte;
    TIDL_UNROLL for (int tap = 0; tap < kTaps - kStride; ++tap) take_column(tap);
  }

  // The lower row comes first in the tile.
  template <class Take>
  [[gnu::always_inline]] void next_pixel(const Take& take) {
    if (kStride == 2) take_column(kTaps - 2);
    load_column();
    Sums whole;
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      add_column(kTaps - 1, v, open_[0], whole);
      TIDL_UNROLL for (int ahead = 1; ahead <= kOpen; ++ahead) {
        add_column(kTaps - 1 - ahead * kStride, v, open_[ahead % kOpen], open_[ahead - 1]);
      }
    }
    take(whole);
  }

 private:
  static constexpr int kRows = kTaps + kStride;
  static constexpr int kOpen = (kTaps - 1) / kStride;
  using Sums = Tile<2, kVectors>;

  [[gnu::always_inline]] void load_column() {
    const auto input = [&](int r) { return reinterpret_cast<const Input*>(rows_[r < kRows ? r : r - 1] + at_); };
    if (__builtin_expect(static_cast<uint64_t>(at_) < end_, true)) {
      TIDL_UNROLL for (int r = 0; r < kRows; r += 2) interleave(input(r), input(r + 1), pairs_[r / 2]);
    } else {
      asm volatile("" : "+r"(padding_));  // Or its pairs would take registers all the time.
      TIDL_UNROLL for (int r = 0; r < kRows; r += 2) interleave(padding_, padding_, pairs_[r / 2]);
    }
    asm volatile("" : "+r"(at_ += step_), "+r"(weights_));  // Or the compiler spills an address for every weight.
  }

  // The next column is tap `tap` of the first open pixel, and an earlier tap of those after it.
  [[gnu::always_inline]] void take_column(int tap) {
    load_column();
    TIDL_UNROLL for (int ahead = 0; ahead < kOpen; ++ahead) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (tap >= ahead * kStride) add_column(tap - ahead * kStride, v, open_[ahead], open_[ahead]);
      }
    }
  }

  [[gnu::always_inline]] void add_column(int tap, int v, const Sums& earlier, Sums& sums) {
    if (tap == 0) constants_.forget();
    TIDL_UNROLL for (int row = 0; row < 2; ++row) {
      const __m256i_u* taps = weights_ + (2 * tap + row) * kRowPairs * 2 + v;
      const auto* pairs = pairs_ + row * (kStride - 1);
      __m256i& target = sums.sums[1 - row][v];
      continue_sums(target, tap ? earlier.sums[1 - row][v] : __m256i(constants_.offsets[v]), pairs[0][v], taps);
      add_pairs(target, pairs[1][v], taps + 2);
    }
  }

  PanelConstants<kVectors>& constants_;
  const Input* padding_;
  const __m256i_u* weights_;
  const int64_t step_;
  const uint64_t end_;
  const std::byte* rows_[kRows];
  int64_t at_ = 0;
  __m256i pairs_[(kRows + 1) / 2][kVectors];
  Sums open_[kOpen];
};

// To the PanelSink, a tile's two rows are the same pixel of the lower and the upper output row.
template <class Input, int kStride, int kVectors>
[[gnu::noinline]] void slide(const DepthwiseBand& band, const Sink& across, int64_t float_pitch, const Sink& along,
                             int64_t column, int count) {
  PanelConstants<kVectors> constants(across, column);
  Window<Input, kStride, kVectors> window(band, column, constants);
  const int64_t spacing = band.dilation, pitch = along.values ? 4 * band.columns : along.codes_pitch;
  Lookahead ahead = *band.lookahead;
  for (int64_t first = 0; first < spacing && first < band.pixels; ++first) {
    PanelSink output(constants, across, 0, column, count, float_pitch);
    output.move(first * pitch, first * along.residual_pitch, 0);
    const int64_t step = spacing * pitch, residual_step = spacing * along.residual_pitch;
    window.start((band.left + first) * band.pitch);
    int64_t rest = band.pixels - first;
    do {
      if (ahead.input) fetch<2 * kPanel * kStride * kStride * sizeof(Input)>(ahead);
      window.next_pixel([&](const Tile<2, kVectors>& tile) __attribute__((always_inline)) { output.take(tile); });
      output.move(step, residual_step, 2);
    } while ((rest -= spacing) > 0);
  }
  *band.lookahead = ahead;
}

template <class Input, int kStride>
void run_band(const DepthwiseBand& band, const Sink& upper, const Sink& lower) {
  Sink across = lower;
  across.codes_pitch = upper.codes - lower.codes;
  across.residual_pitch = upper.residual - lower.residual;
  for_each_panel(band.columns, [&](int64_t column, int count) {
    const auto kernel = count > kLanes ? slide<Input, kStride, 2> : slide<Input, kStride, 1>;
    kernel(band, across, upper.values - lower.values, upper, column, count);
  });
}

}  // namespace

void depthwise_band(const DepthwiseBand& band, const Sink& upper, const Sink& lower) {
  if (band.bytes) return (band.stride == 1 ? run_band<uint8_t, 1> : run_band<uint8_t, 2>)(band, upper, lower);
  (band.stride == 1 ? run_band<int16_t, 1> : run_band<int16_t, 2>)(band, upper, lower);
}

}  // namespace tidl::avx2
