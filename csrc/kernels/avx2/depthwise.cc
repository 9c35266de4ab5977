#include "kernels/avx2/pairs.h"
#include "kernels/avx2/sink.h"
#include "kernels/portable/conv.h"

namespace tidl::avx2 {
namespace {

constexpr int kPixels = 4;
constexpr int kPanelShorts = 2 * kPanel;

template <class Input>
void pair_panels(PairRun run) {
  for (; run.pairs > 0; --run.pairs, run.first += run.first_step, run.second += run.second_step) {
    for (int64_t at = 0; at < run.panels * kPanel; at += kPanel, run.target += kPanelShorts) {
      __m256i pairs[2];
      interleave(reinterpret_cast<const Input*>(run.first) + at, reinterpret_cast<const Input*>(run.second) + at,
                 pairs);
      store_bits(run.target, pairs[0]);
      store_bits(run.target + 16, pairs[1]);
    }
  }
}

inline const __m256i_u* in_memory(const int16_t* pairs) { return reinterpret_cast<const __m256i_u*>(pairs); }

// Each kind adds one input row to four pixels, and moves `weights` past that row's.
struct AnyStride {
  template <int kVectors>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow& row, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t*& weights, Tile<kPixels, kVectors>& tile) {
    const int64_t step = row.step * pitch;
    input += x * step;
    for (int64_t j = 0; j < row.pairs; ++j, input += row.pair_step * pitch, weights += kPanelShorts) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const __m256i taps = load_bits(weights + 16 * v);
        TIDL_UNROLL for (int p = 0; p < kPixels; ++p)
            add_pairs(tile.sums[p][v], taps, in_memory(input + p * step + 16 * v));
      }
    }
  }
};

// Stride 2 without dilation: neighbouring pixels share all their pairs but one.
template <int kPairs>
struct StrideTwo {
  template <int kVectors>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow&, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t*& weights, Tile<kPixels, kVectors>& tile) {
    input += x * pitch;
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      __m256i taps[kPairs];
      TIDL_UNROLL for (int j = 0; j < kPairs; ++j) taps[j] = load_bits(weights + j * kPanelShorts + 16 * v);
      TIDL_UNROLL for (int i = 0; i < kPixels + kPairs - 1; ++i) {
        __m256i pair = load_bits(input + i * pitch + 16 * v);
        TIDL_UNROLL for (int j = 0; j < kPairs; ++j) {
          if (i - j >= 0 && i - j < kPixels) add_pairs(tile.sums[i - j][v], taps[j], pair);
        }
      }
    }
    weights += kPairs * kPanelShorts;
  }
};

template <int kPairs>
struct TwoPhases {
  template <int kVectors>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow& row, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t*& weights, Tile<kPixels, kVectors>& tile) {
    const int64_t pairs = kPairs ? kPairs : row.pairs;
    input += x / 2 * pitch;
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      __m256i left = load_bits(input + 16 * v);
#pragma GCC unroll 3
      for (int64_t j = 0; j < pairs; ++j) {
        __m256i right = load_bits(input + (j + 1) * pitch + 16 * v);
        TIDL_UNROLL for (int phase = 0; phase < 2; ++phase) {
          const __m256i_u* taps = in_memory(weights + (2 * j + phase) * kPanelShorts + 16 * v);
          add_pairs(tile.sums[phase][v], left, taps);
          add_pairs(tile.sums[2 + phase][v], right, taps);
        }
        left = right;
      }
    }
    weights += 2 * pairs * kPanelShorts;
  }
};

template <class Kind, int kVectors>
[[gnu::always_inline]] inline void run_panel(const DepthwiseRow& row, const Sink& sink, int64_t column, int count) {
  PanelConstants<kVectors> constants(sink, column);
  PanelSink output(constants, sink, 0, column, count, row.columns);
  const int64_t pitch = (row.columns + kPanel - 1) / kPanel * kPanelShorts;
  const int64_t row_count = row.row_count;
  const int16_t* panel = row.weights + 2 * column * row_count * row.pairs * (row.two_phases ? 2 : 1);
  for (int64_t x = 0; x < row.pixels; x += kPixels) {
    Tile tile = output.template start<kPixels>();
    const int16_t* weights = panel;
    asm("" : "+r"(weights));  // Or the compiler copies all the weights to the stack first.
    for (int64_t r = 0; r < row_count; ++r) Kind::add_row(row, row.input_rows[r] + 2 * column, x, pitch, weights, tile);
    const int pixels = row.pixels - x < kPixels ? static_cast<int>(row.pixels - x) : kPixels;
    if (sink.offset_highs) {
      output.take_wide(tile, pixels, [](int, int) { return splat(0); });
    } else {
      output.take(tile, pixels);
    }
  }
}

template <class Kind>
[[gnu::noinline]] void run_row(const DepthwiseRow row, const Sink sink) {
  for_each_panel(row.columns, [&](int64_t column, int count) {
    if (count > kLanes) {
      run_panel<Kind, 2>(row, sink, column, count);
    } else {
      run_panel<Kind, 1>(row, sink, column, count);
    }
  });
}

}  // namespace

void pair_u8(const PairRun& run) { pair_panels<uint8_t>(run); }
void pair_i16(const PairRun& run) { pair_panels<int16_t>(run); }

void depthwise(const DepthwiseRow& row, const Sink& sink) {
  if (row.two_phases) return row.pairs == 3 ? run_row<TwoPhases<3>>(row, sink) : run_row<TwoPhases<0>>(row, sink);
  if (row.step == 1 && row.pair_step == 1 && row.pairs == 3) return run_row<StrideTwo<3>>(row, sink);
  run_row<AnyStride>(row, sink);
}

}  // namespace tidl::avx2
