// The depthwise kernel for paired rows. The family's tile_ops.h gives `interleave` and `add_pairs`.
#pragma once

#include "kernels/tiled/epilogue.h"

namespace tidl::TIDL_FAMILY {

constexpr int kPixels = 4;
constexpr int kPanelShorts = 2 * kPanel;

template <class Input>
void pair_panels(const PairRun& given) {
  PairRun run = given;
  for (; run.pairs > 0; --run.pairs, run.first += run.first_stride, run.second += run.second_stride) {
    for (int64_t at = 0; at < run.panels * kPanel; at += kPanel, run.target += kPanelShorts) {
      I32 pairs[kPanelVectors];
      interleave(reinterpret_cast<const Input*>(run.first) + at, reinterpret_cast<const Input*>(run.second) + at,
                 pairs);
      TIDL_EACH(v, kPanelVectors) store(reinterpret_cast<int32_t*>(run.target) + v * kLanes, pairs[v]);
    }
  }
}

inline const int32_t* vector_at(const int16_t* pairs, int v) {
  return reinterpret_cast<const int32_t*>(pairs) + v * kLanes;
}

// Each kind adds one input row to four pixels, and moves `weights` past that row's.
struct AnyStride {
  template <int kVectors>
  [[gnu::always_inline]] static void add_row(const DepthwiseRow& row, const int16_t* input, int64_t x, int64_t pitch,
                                             const int16_t*& weights, Tile<kPixels, kVectors>& tile) {
    const int64_t stride = row.pixel_stride * pitch;
    input += x * stride;
    for (int64_t j = 0; j < row.pairs; ++j, input += row.pair_stride * pitch, weights += kPanelShorts) {
      TIDL_EACH(v, kVectors) {
        const I32 taps = load(vector_at(weights, v));
        TIDL_EACH(p, kPixels)
        add_pairs(tile.sums[p][v], taps, vector_at(input + p * stride, v));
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
    TIDL_EACH(v, kVectors) {
      I32 taps[kPairs];
      TIDL_EACH(j, kPairs) taps[j] = load(vector_at(weights + j * kPanelShorts, v));
      TIDL_EACH(i, kPixels + kPairs - 1) {
        I32 pair = load(vector_at(input + i * pitch, v));
        TIDL_EACH(j, kPairs) {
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
    TIDL_EACH(v, kVectors) {
      I32 left = load(vector_at(input, v));
#pragma GCC unroll 3
      for (int64_t j = 0; j < pairs; ++j) {
        I32 right = load(vector_at(input + (j + 1) * pitch, v));
        TIDL_EACH(phase, 2) {
          const int32_t* taps = vector_at(weights + (2 * j + phase) * kPanelShorts, v);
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
[[gnu::noinline]] void run_panel(const DepthwiseRow& given, const Epilogue& epilogue, int64_t column, int count) {
  const DepthwiseRow row = given;
  const bool wide = epilogue.offset_highs;
  StripConstants<kVectors> constants(epilogue, column);
  StripEpilogue output(constants, epilogue, 0, column, count, row.columns);
  const int64_t pitch = (row.columns + kPanel - 1) / kPanel * kPanelShorts;
  const int64_t row_count = row.row_count;
  const int16_t* panel = row.weights + 2 * column * row_count * row.pairs * (row.two_phases ? 2 : 1);
  for (int64_t x = 0; x < row.pixels; x += kPixels) {
    Tile tile = output.template start<kPixels>();
    const int16_t* weights = panel;
    asm("" : "+r"(weights));  // Or the compiler copies all the weights to the stack first.
    for (int64_t r = 0; r < row_count; ++r) Kind::add_row(row, row.input_rows[r] + 2 * column, x, pitch, weights, tile);
    const int pixels = row.pixels - x < kPixels ? static_cast<int>(row.pixels - x) : kPixels;
    if (wide) {
      output.take_wide(tile, pixels, [](int, int) { return splat(0); });
    } else {
      output.take(tile, pixels);
    }
  }
}

template <class Kind>
void run_row(const DepthwiseRow& row, const Epilogue& epilogue) {
  for_each_strip<kPanelVectors>(row.columns, [&]<int kVectors>(int64_t column, int count) {
    run_panel<Kind, kVectors>(row, epilogue, column, count);
  });
}

inline void depthwise_row(const DepthwiseRow& row, const Epilogue& epilogue) {
  if (row.two_phases)
    return row.pairs == 3 ? run_row<TwoPhases<3>>(row, epilogue) : run_row<TwoPhases<0>>(row, epilogue);
  if (row.pixel_stride == 1 && row.pair_stride == 1 && row.pairs == 3) return run_row<StrideTwo<3>>(row, epilogue);
  run_row<AnyStride>(row, epilogue);
}

}  // namespace tidl::TIDL_FAMILY
