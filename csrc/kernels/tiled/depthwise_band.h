// Depthwise filters without a pass that prepares their input. Each column of input is loaded once, its rows are grouped
// in registers, and it is added to the sums of all the pixels of both output rows that it reaches.
//
// What differs between instruction sets is a class of Groups, with:
//   Input, kGroup                the type of a code, and how many rows share a lane
//   vectors(taps)                the width of its strip
//   gather<rows>(pixels, lanes)  puts the same channel of that many pixels into each lane; the rest of it is ignored
//   multiply(sums, earlier, lanes, weights)   sums = earlier + the products. `weights` is a pointer, or a vector where
//                                             there are registers to hold them all
#pragma once

#include "kernels/tiled/epilogue.h"

namespace tidl::TIDL_FAMILY {

// Some bytes of what the next band needs.
inline void fetch(uintptr_t& address, int64_t bytes) {
  for (const uintptr_t end = address + bytes; address < end; address += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }
}

// Slides along the band, for kVectors vectors of channels.
template <class Groups, int kTaps, int kStride, int kVectors>
class Window {
  using Input = typename Groups::Input;
  using Sums = Tile<2, kVectors>;

  static constexpr int kRows = kTaps + kStride;
  static constexpr int kOpen = (kTaps - 1) / kStride;
  static constexpr int kGroups = band_groups(kTaps, kStride, Groups::kGroup);
  static constexpr int kWeightRows = kStride == 1 ? 2 : 1;  // At stride 2, both rows have the same weights.
  static constexpr int kBusy = (2 * kOpen + kGroups + 5) * kVectors + 4;

 public:
  static constexpr bool kHolds = kBusy + kTaps * kWeightRows * kGroups * kVectors <= kRegisters && kRegisters > 16;
  using Constants = StripConstants<kVectors, kHolds>;

  [[gnu::always_inline]] Window(const DepthwiseBand& band, int64_t column, Constants& constants)
      : constants_(constants),
        padding_(reinterpret_cast<const Input*>(band.padding) + column),
        weights_(band.weights + column / kPanel * kTaps * 2 * kGroups * kPanel + column % kPanel),
        advance_(band.dilation * band.pitch),
        end_(band.width * band.pitch) {
    TIDL_EACH(r, kRows) rows_[r] = band.input_rows[r] + column * sizeof(Input);
    if constexpr (kHolds) {
      TIDL_EACH(tap, kTaps) TIDL_EACH(row, kWeightRows) TIDL_EACH(g, kGroups) TIDL_EACH(v, kVectors) {
        held_[tap][row][g][v] = load(weights_at(tap, row, g, v));
      }
    }
  }

  // Takes in the columns that the first pixel shares with the next ones.
  [[gnu::always_inline]] void start(int64_t first_byte) {
    at_ = first_byte;
    TIDL_EACH(tap, kTaps - kStride) take_column(tap);
  }

  // The lower row comes first in the tile.
  [[gnu::always_inline]] Sums next_pixel() {
    if (kStride == 2) take_column(kTaps - 2);
    load_column();
    Sums whole;
    TIDL_EACH(v, kVectors) {
      add_column(kTaps - 1, v, open_[0], whole);
      TIDL_EACH(i, kOpen) add_column(kTaps - 1 - (i + 1) * kStride, v, open_[(i + 1) % kOpen], open_[i]);
    }
    return whole;
  }

 private:
  static constexpr int first_row(int row, int group) { return (kStride == 2) * 2 * row + group * Groups::kGroup; }

  [[gnu::always_inline]] const int32_t* weights_at(int tap, int row, int group, int v) const {
    return weights_ + ((2 * tap + row) * kGroups + group) * kPanel + v * kLanes;
  }

  // Groups start at even rows. The compiler drops those that nothing reads.
  template <int kFirst = 0, class Pixel>
  [[gnu::always_inline]] void gather(const Pixel& pixel) {
    if constexpr (kFirst < kRows) {
      constexpr int kEnd = kStride == 2 && Groups::kGroup == 4 && kFirst % 4 == 0 ? kTaps : kRows;
      constexpr int kCount = kEnd - kFirst < 1 ? 1 : kEnd - kFirst < Groups::kGroup ? kEnd - kFirst : Groups::kGroup;
      const Input* pixels[kCount];
      TIDL_EACH(i, kCount) pixels[i] = pixel(kFirst + i);
      Groups::template gather<kCount>(pixels, lanes_[kFirst / 2]);
      gather<kFirst + 2>(pixel);
    }
  }

  [[gnu::always_inline]] void load_column() {
    if (__builtin_expect(static_cast<uint64_t>(at_) < end_, true)) {
      gather([&](int r) { return reinterpret_cast<const Input*>(rows_[r] + at_); });
    } else {
      asm volatile("" : "+r"(padding_));  // Or its groups would take registers all the time.
      gather([&](int) { return padding_; });
    }
    asm volatile("" : "+r"(at_ += advance_));
    if (!kHolds) asm volatile("" : "+r"(weights_));  // Or the compiler spills an address for every weight.
  }

  // The next column is tap `tap` of the first open pixel, and an earlier tap of those after it.
  [[gnu::always_inline]] void take_column(int tap) {
    load_column();
    TIDL_EACH(ahead, kOpen) TIDL_EACH(v, kVectors) {
      if (tap >= ahead * kStride) add_column(tap - ahead * kStride, v, open_[ahead], open_[ahead]);
    }
  }

  [[gnu::always_inline]] void add_column(int tap, int v, const Sums& earlier, Sums& sums) {
    if (tap == 0) constants_.forget();
    TIDL_EACH(row, 2) TIDL_EACH(g, kGroups) {
      I32& target = sums.sums[1 - row][v];
      const I32 before = g ? target : tap ? earlier.sums[1 - row][v] : constants_.offsets[v];
      const I32 lanes = lanes_[first_row(row, g) / 2][v];
      if constexpr (kHolds) {
        Groups::multiply(target, before, lanes, held_[tap][row % kWeightRows][g][v]);
      } else {
        Groups::multiply(target, before, lanes, weights_at(tap, row % kWeightRows, g, v));
      }
    }
  }

  Constants& constants_;
  const Input* padding_;
  const int32_t* weights_;
  const int64_t advance_;
  const uint64_t end_;
  const std::byte* rows_[kRows];
  int64_t at_ = 0;
  I32 lanes_[(kRows + 1) / 2][kVectors];
  I32 held_[kTaps][kWeightRows][kGroups][kVectors];
  Sums open_[kOpen];
};

// The strips of a band from `column` to `end`. To the StripEpilogue, a tile's two rows are the same pixel of the lower
// and the upper output row.
template <class Groups, int kTaps, int kStride, int kVectors, Writes kWrites>
[[gnu::noinline]] void slide(const DepthwiseBand& band, const Epilogue& across, int64_t float_pitch,
                             const Epilogue& along, int64_t column, int64_t end) {
  using Sliding = Window<Groups, kTaps, kStride, kVectors>;
  constexpr int kWidth = kVectors * kLanes;
  const int64_t spacing = band.dilation, pitch = along.values ? 4 * band.columns : along.codes_pitch;
  const int count = static_cast<int>(end - column < kWidth ? end - column : kWidth);
  for (; column < end; column += kWidth) {
    if (Lookahead& ahead = *band.lookahead; ahead.input) {
      fetch(ahead.input, band.pixels * count * 2 * kStride * kStride * sizeof(typename Groups::Input));
      fetch(ahead.output, band.pixels * count * ahead.output_stride);
    }
    typename Sliding::Constants constants(across, column);
    Sliding window(band, column, constants);
    int64_t first = 0;
    do {
      StripEpilogue<kVectors, Sliding::kHolds, kWrites> output(constants, across, 0, column, count, float_pitch);
      output.move(first * pitch, first * along.residual_pitch, 0);
      const int64_t stride = spacing * pitch, residual_stride = spacing * along.residual_pitch;
      window.start((band.left + first) * band.pitch);
      int64_t rest = band.pixels - first;
      do {
        output.take(window.next_pixel());
        output.move(stride, residual_stride, 2);
      } while ((rest -= spacing) > 0);
    } while (++first < spacing && first < band.pixels);
  }
}

template <class Groups, int kTaps, int kStride>
void run_band(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  constexpr int kWidest = Groups::vectors(kTaps);
  Epilogue across = lower;
  across.codes_pitch = upper.codes - lower.codes;
  across.residual_pitch = upper.residual - lower.residual;
  const auto run = [&]<int kVectors, Writes kWrites>(int64_t column, int64_t end) {
    slide<Groups, kTaps, kStride, kVectors, kWrites>(band, across, upper.values - lower.values, upper, column, end);
  };
  const int64_t whole = band.columns / (kWidest * kLanes) * (kWidest * kLanes);
  for_each_strip<kWidest>(band.columns - whole, [&]<int kVectors>(int64_t, int) {
    run.template operator()<kVectors, Writes::anything>(whole, band.columns);
  });
  // A pixel has so little work that asking each time what to write would take a third of it.
  switch (writes_of(upper, true)) {
    case Writes::plain_codes:
      return run.template operator()<kWidest, Writes::plain_codes>(0, whole);
    case Writes::floats:
      return run.template operator()<kWidest, Writes::floats>(0, whole);
    default:
      return run.template operator()<kWidest, Writes::anything>(0, whole);
  }
}

template <class Groups>
void depthwise_band(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  if constexpr ((Groups::kGroup == 2 ? kFamily.packing.bands.pairs : kFamily.packing.bands.bytes) == 5) {
    if (band.taps == 5) return (band.stride == 1 ? run_band<Groups, 5, 1> : run_band<Groups, 5, 2>)(band, upper, lower);
  }
  (band.stride == 1 ? run_band<Groups, 3, 1> : run_band<Groups, 3, 2>)(band, upper, lower);
}

}  // namespace tidl::TIDL_FAMILY
