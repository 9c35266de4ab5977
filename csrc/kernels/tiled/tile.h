// A tile of 32-bit sums in registers, and its way into a Sink, for vectors of any width.
//
// The family's tile_ops.h gives the vector types and operations of scalar/vec.h that appear here, and:
//   kTileVectors        the width of its widest tile
//   at_most(F32, F32)   min, for a bound that is a number; NaN becomes the bound
//   store_codes(target, const I32 (&row)[n], lows, count)   saturates to bytes, raises them to `lows` if that is not
//                                                           null, and stores exactly `count` of them
#pragma once

#include "kernels/conv.h"
#include "tile_ops.h"

#define TIDL_EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

namespace tidl::TIDL_FAMILY {

constexpr int kPanelVectors = kPanel / kLanes;
constexpr int kStepBytes = 4 * kPanel;

// Some columns of a block that is `block_columns` wide.
struct Columns {
  int64_t first;
  int count;
  int64_t block_columns;
};

template <int kHeight, int kWidth>
struct Tile {
  static constexpr int kRows = kHeight;
  static constexpr int kVectors = kWidth;
  using Sums = I32[kRows][kVectors];

  Sums sums;

  [[gnu::always_inline]] void add_to_rows(int v, I32 addend) {
    TIDL_EACH(r, kRows) sums[r][v] = I32(U32(sums[r][v]) + U32(addend));
  }

  [[gnu::always_inline]] void carry_into(Sums& highs) {
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) {
      highs[r][v] += sums[r][v] >> 16;
      sums[r][v] &= 0xffff;
      asm volatile("" : "+m"(highs[r][v]));  // They are rarely needed, and there are no registers for them.
    }
  }

  // Stores the first `rows` rows, from `row` on. If the sink has offset_highs, `kWide` must be set, and `highs` is what
  // has been carried, if anything.
  template <bool kWide>
  [[gnu::always_inline]] void emit(const Sink& sink, int64_t row, int rows, const Columns& columns,
                                   const Sums* highs = nullptr) const {
    F32 values[kRows][kVectors];
    TIDL_EACH(v, kVectors) {
      const int64_t column = columns.first + v * kLanes;
      const F32 scale = load(sink.scales + column), bias = load(sink.biases + column);
      TIDL_EACH(r, kRows) {
        F32 total = to_float(kWide ? sums[r][v] & 0xffff : sums[r][v]);
        if constexpr (kWide) {
          const I32 high = (sums[r][v] >> 16) + load(sink.offset_highs + column) + (highs ? (*highs)[r][v] : I32{});
          total = fma(to_float(high), splat(65536.0f), total);
        }
        values[r][v] = fma(total, scale, bias);
      }
    }
    if (!sink.values) return emit_codes(values, sink, row, rows, columns);
    float* const target = sink.values + row * columns.block_columns + columns.first;
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) {
      if (r < rows) store(target + r * columns.block_columns + v * kLanes, values[r][v]);
    }
  }

 private:
  [[gnu::always_inline]] static void emit_codes(F32 (&values)[kRows][kVectors], const Sink& sink, int64_t row, int rows,
                                                const Columns& columns) {
    if (sink.residual) {
      TIDL_EACH(v, kVectors) {
        const int64_t column = columns.first + v * kLanes;
        const F32 scale = load(sink.residual_scales + column);
        TIDL_EACH(r, kRows) {
          const uint8_t* residual = sink.residual + (r < rows ? row + r : row) * sink.residual_pitch + column;
          values[r][v] = fma(to_float(load(residual)), scale, values[r][v]);
        }
      }
    }
    const uint8_t* const lows = sink.clamps ? sink.lows + columns.first : nullptr;
    if (lows) {
      TIDL_EACH(v, kVectors) {
        const F32 high = load(sink.highs + columns.first + v * kLanes);
        TIDL_EACH(r, kRows) values[r][v] = at_most(values[r][v], high);
      }
    }
    const int64_t pitch = sink.codes_pitch;
    uint8_t* const target = sink.codes + row * pitch + columns.first;
    TIDL_EACH(r, kRows) {
      I32 whole[kVectors];
      TIDL_EACH(v, kVectors) whole[v] = to_int(values[r][v]);
      if (r < rows) store_codes(target + r * pitch, whole, lows, columns.count);
    }
  }
};

// Calls visit.operator()<vectors>(columns) across a block. Tiles are whole panels wide, or half of one.
// The partial one goes first: its whole vectors spill into the next row of a dense block, which the others then write.
template <int kVectors = kTileVectors, class Visit>
[[gnu::always_inline]] inline void for_each_strip(int64_t block_columns, const Visit& visit) {
  constexpr int kWidest = kTileVectors * kLanes;
  constexpr int kNarrower = kVectors > kPanelVectors    ? kVectors - kPanelVectors
                            : kVectors == kPanelVectors ? kVectors / 2
                                                        : 0;
  const int rest = static_cast<int>(block_columns % kWidest);
  if (rest > kNarrower * kLanes) {
    visit.template operator()<kVectors>({block_columns - rest, rest, block_columns});
  } else if constexpr (kNarrower > 0) {
    for_each_strip<kNarrower>(block_columns, visit);
  }
  if constexpr (kVectors == kTileVectors) {
    for (int64_t first = 0; first < block_columns - rest; first += kWidest) {
      visit.template operator()<kVectors>({first, kWidest, block_columns});
    }
  }
}

}  // namespace tidl::TIDL_FAMILY
