// Pairs and their weights lie as [2][kPanel] here, so every tap is multiplied by itself, and the zeros that fill up the
// pairs of weights are skipped.
#include "kernels/neon/conv.h"
#include "kernels/tiled/epilogue.h"

namespace tidl::neon {
namespace {

constexpr int kPixels = 4;
constexpr int kPanelShorts = 2 * kPanel;

template <class Input>
void pair(PairRun run) {
  const auto copy = [](const std::byte* source, int16_t* target) {
    const Input* codes = reinterpret_cast<const Input*>(source);
    if constexpr (sizeof(Input) == 1) {
      const uint8x16_t bytes = vld1q_u8(codes);
      vst1q_s16(target, vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))));
      vst1q_s16(target + 8, vreinterpretq_s16_u16(vmovl_high_u8(bytes)));
    } else {
      __builtin_memcpy(target, codes, kPanel * sizeof(Input));
    }
  };
  for (; run.pairs > 0; --run.pairs, run.first += run.first_stride, run.second += run.second_stride) {
    for (int64_t panel = 0; panel < run.panels; ++panel, run.target += kPanelShorts) {
      copy(run.first + panel * kPanel * sizeof(Input), run.target);
      copy(run.second + panel * kPanel * sizeof(Input), run.target + kPanel);
    }
  }
}

template <class Tile>
[[gnu::always_inline]] inline void add_tap(Tile& tile, int pixel, int half, int16x8_t input, int16x8_t weights) {
  I32* sums = &tile.sums[pixel][2 * half];
  sums[0] = vmlal_s16(sums[0], vget_low_s16(input), vget_low_s16(weights));
  sums[1] = vmlal_high_s16(sums[1], input, weights);
}

// Where the weights of a tap start among those of its row. With two phases, the even pixels' set serves all.
constexpr int64_t weight_offset(int64_t tap, bool two_phases) {
  return tap / 2 * (two_phases ? 2 : 1) * kPanelShorts + tap % 2 * kPanel;
}

// Both kinds add one input row to four pixels from x on. `pitch` is the distance between pairs.
struct AnyTaps {
  template <class Tile>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow& row, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t* weights, Tile& tile) {
    for (int64_t tap = 0; tap < row.taps; ++tap) {
      TIDL_EACH(half, Tile::kVectors / 2) {
        const int16x8_t factors = vld1q_s16(weights + weight_offset(tap, row.two_phases) + 8 * half);
        TIDL_EACH(p, kPixels) {
          const int64_t place =
              row.two_phases ? x + p + tap : 2 * ((x + p) * row.pixel_stride + tap / 2 * row.pair_stride) + tap % 2;
          add_tap(tile, p, half, vld1q_s16(input + (place >> 1) * pitch + (place & 1) * kPanel + 8 * half), factors);
        }
      }
    }
  }
};

// Without dilation, the pairs are simply the pixels in order, and each is loaded once for all the taps that meet it.
template <int kTaps, int kStride>
struct SlidingTaps {
  template <class Tile>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow&, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t* weights, Tile& tile) {
    input += (x * kStride >> 1) * pitch;
    TIDL_EACH(half, Tile::kVectors / 2) {
      int16x8_t factors[kTaps], pixels[(kPixels - 1) * kStride + kTaps];
      // Loads run one tap ahead of the multiplications, for in-order cores.
      TIDL_EACH(tap, kTaps + 1) {
        if (tap < kTaps) factors[tap] = vld1q_s16(weights + weight_offset(tap, kStride == 1) + 8 * half);
        TIDL_EACH(p, kPixels) {
          const int place = p * kStride + tap;
          const bool first_use = tap < kTaps && (tap < kStride || p == kPixels - 1);
          if (first_use) pixels[place] = vld1q_s16(input + place / 2 * pitch + place % 2 * kPanel + 8 * half);
          if (tap > 0) add_tap(tile, p, half, pixels[place - 1], factors[tap - 1]);
        }
      }
    }
  }
};

template <class Taps, int kVectors>
[[gnu::noinline]] void depthwise_strip(const DepthwiseRow& given, const Epilogue& epilogue, int64_t column, int count) {
  const DepthwiseRow row = given;
  const bool wide = epilogue.offset_highs;
  StripConstants<kVectors> constants(epilogue, column);
  StripEpilogue output(constants, epilogue, 0, column, count, row.columns);
  const int64_t pitch = (row.columns + kPanel - 1) / kPanel * kPanelShorts;
  const int64_t row_weights = row.pairs * (row.two_phases ? 2 : 1) * kPanelShorts;
  const int16_t* panel = row.weights + column / kPanel * row.row_count * row_weights;
  for (int64_t x = 0; x < row.pixels; x += kPixels) {
    Tile tile = output.template start<kPixels>();
    int64_t r = 0;
    do {
      Taps::add_row(row, row.input_rows[r] + 2 * column, x, pitch, panel + r * row_weights, tile);
    } while (++r < row.row_count);
    const int pixels = row.pixels - x < kPixels ? static_cast<int>(row.pixels - x) : kPixels;
    wide ? output.take_wide(tile, pixels, [](int, int) { return I32{}; }) : output.take(tile, pixels);
  }
}

template <class Taps>
void run_row(const DepthwiseRow& row, const Epilogue& epilogue) {
  for_each_strip<kPanelVectors>(row.columns, [&]<int kVectors>(int64_t column, int count) {
    depthwise_strip<Taps, kVectors>(row, epilogue, column, count);
  });
}

}  // namespace

void pair_u8(const PairRun& run) { pair<uint8_t>(run); }
void pair_i16(const PairRun& run) { pair<int16_t>(run); }

void depthwise(const DepthwiseRow& row, const Epilogue& epilogue) {
  if (row.two_phases) {
    if (row.taps == 3) return run_row<SlidingTaps<3, 1>>(row, epilogue);
    if (row.taps == 5) return run_row<SlidingTaps<5, 1>>(row, epilogue);
    if (row.taps == 7) return run_row<SlidingTaps<7, 1>>(row, epilogue);
  } else if (row.pixel_stride == 1 && row.pair_stride == 1) {
    if (row.taps == 3) return run_row<SlidingTaps<3, 2>>(row, epilogue);
    if (row.taps == 5) return run_row<SlidingTaps<5, 2>>(row, epilogue);
  }
  run_row<AnyTaps>(row, epilogue);
}

}  // namespace tidl::neon
