// Depthwise 3x3 filters without a pass that pairs their input. Each column of input is loaded once, paired
// vertically in registers, and added to the sums of all the pixels of both output rows that it reaches.
#pragma once

#include "kernels/tiled/epilogue.h"

namespace tidl::TIDL_FAMILY {

constexpr int kTaps = 3;
constexpr int kRowPairs = 2;  // That an output row reads.

// As much of the next band as one pixel takes of this one.
template <int kInputBytes>
[[gnu::always_inline]] inline void fetch(Lookahead& ahead) {
  const auto line = [](uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2); };
  _Pragma("GCC unroll 16") for (int i = 0; i < kInputBytes; i += 64) line(ahead.input + i);
  line(ahead.output);
  ahead.input += kInputBytes, ahead.output += ahead.output_stride;
}

// Slides along the band, for kVectors vectors of channels.
template <class Input, int kStride, int kVectors>
class Window {
 public:
  [[gnu::always_inline]] Window(const DepthwiseBand& band, int64_t column, StripConstants<kVectors>& constants)
      : constants_(constants),
        padding_(reinterpret_cast<const Input*>(band.padding) + column),
        weights_(reinterpret_cast<const int32_t*>(band.weights) + column * kTaps * kRowPairs * 2),
        advance_(band.dilation * band.pitch),
        end_(band.width * band.pitch) {
    TIDL_EACH(r, kRows) rows_[r] = band.input_rows[r] + column * sizeof(Input);
  }

  // Takes in the columns that the first pixel shares with the next ones.
  [[gnu::always_inline]] void start(int64_t first_byte) {
    at_ = first_byte;
    TIDL_EACH(tap, kTaps - kStride) take_column(tap);
  }

  // The lower row comes first in the tile.
  template <class Take>
  [[gnu::always_inline]] void next_pixel(const Take& take) {
    if (kStride == 2) take_column(kTaps - 2);
    load_column();
    Sums whole;
    TIDL_EACH(v, kVectors) {
      add_column(kTaps - 1, v, open_[0], whole);
      _Pragma("GCC unroll 16") for (int ahead = 1; ahead <= kOpen; ++ahead) {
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
      _Pragma("GCC unroll 16") for (int r = 0; r < kRows; r += 2) interleave(input(r), input(r + 1), pairs_[r / 2]);
    } else {
      asm volatile("" : "+r"(padding_));  // Or its pairs would take registers all the time.
      _Pragma("GCC unroll 16") for (int r = 0; r < kRows; r += 2) interleave(padding_, padding_, pairs_[r / 2]);
    }
    asm volatile("" : "+r"(at_ += advance_), "+r"(weights_));  // Or the compiler spills an address for every weight.
  }

  // The next column is tap `tap` of the first open pixel, and an earlier tap of those after it.
  [[gnu::always_inline]] void take_column(int tap) {
    load_column();
    TIDL_EACH(ahead, kOpen) {
      TIDL_EACH(v, kVectors) {
        if (tap >= ahead * kStride) add_column(tap - ahead * kStride, v, open_[ahead], open_[ahead]);
      }
    }
  }

  [[gnu::always_inline]] void add_column(int tap, int v, const Sums& earlier, Sums& sums) {
    if (tap == 0) constants_.forget();
    TIDL_EACH(row, 2) {
      const int32_t* taps = weights_ + (2 * tap + row) * kRowPairs * kPanel + v * kLanes;
      const auto* pairs = pairs_ + row * (kStride - 1);
      I32& target = sums.sums[1 - row][v];
      continue_pairs(target, tap ? earlier.sums[1 - row][v] : constants_.offsets[v], pairs[0][v], taps);
      add_pairs(target, pairs[1][v], taps + kPanel);
    }
  }

  StripConstants<kVectors>& constants_;
  const Input* padding_;
  const int32_t* weights_;
  const int64_t advance_;
  const uint64_t end_;
  const std::byte* rows_[kRows];
  int64_t at_ = 0;
  I32 pairs_[(kRows + 1) / 2][kVectors];
  Sums open_[kOpen];
};

// To the StripEpilogue, a tile's two rows are the same pixel of the lower and the upper output row.
template <class Input, int kStride, int kVectors>
[[gnu::noinline]] void slide(const DepthwiseBand& band, const Epilogue& across, int64_t float_pitch,
                             const Epilogue& along, int64_t column, int count) {
  StripConstants<kVectors> constants(across, column);
  Window<Input, kStride, kVectors> window(band, column, constants);
  const int64_t spacing = band.dilation, pitch = along.values ? 4 * band.columns : along.codes_pitch;
  Lookahead ahead = *band.lookahead;
  for (int64_t first = 0; first < spacing && first < band.pixels; ++first) {
    StripEpilogue output(constants, across, 0, column, count, float_pitch);
    output.move(first * pitch, first * along.residual_pitch, 0);
    const int64_t stride = spacing * pitch, residual_stride = spacing * along.residual_pitch;
    window.start((band.left + first) * band.pitch);
    int64_t rest = band.pixels - first;
    do {
      if (ahead.input) fetch<2 * kPanel * kStride * kStride * sizeof(Input)>(ahead);
      window.next_pixel([&](const Tile<2, kVectors>& tile) __attribute__((always_inline)) { output.take(tile); });
      output.move(stride, residual_stride, 2);
    } while ((rest -= spacing) > 0);
  }
  *band.lookahead = ahead;
}

template <class Input, int kStride>
void run_band(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  Epilogue across = lower;
  across.codes_pitch = upper.codes - lower.codes;
  across.residual_pitch = upper.residual - lower.residual;
  for_each_strip<kPanelVectors>(band.columns, [&]<int kVectors>(int64_t column, int count) {
    slide<Input, kStride, kVectors>(band, across, upper.values - lower.values, upper, column, count);
  });
}

inline void depthwise_band(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  if (band.bytes) return (band.stride == 1 ? run_band<uint8_t, 1> : run_band<uint8_t, 2>)(band, upper, lower);
  (band.stride == 1 ? run_band<int16_t, 1> : run_band<int16_t, 2>)(band, upper, lower);
}

}  // namespace tidl::TIDL_FAMILY
