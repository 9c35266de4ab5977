// A tile of 32-bit sums in registers, and how a block is cut into tiles, for vectors of any width.
//
// Everything in this folder is written in the family's tile_ops.h, which scalar/tile_ops.h defines.
#pragma once

#include <utility>

#include "descriptor.h"
#include "kernels/conv.h"
#include "tile_ops.h"

#define TIDL_EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

namespace tidl::TIDL_FAMILY {

static_assert(kLanes == kFamily.lanes && kFamily.tile.columns % (kTileVectors * kLanes) == 0);

constexpr int kPanel = kFamily.packing.panel;
constexpr int kPanelVectors = kPanel / kLanes;

[[gnu::always_inline]] inline I32 add_wrapping(I32 a, I32 b) { return I32(U32(a) + U32(b)); }

template <int kHeight, int kWidth>
struct Tile {
  static constexpr int kRows = kHeight;
  static constexpr int kVectors = kWidth;

  I32 sums[kRows][kVectors];

  // For a tile of carries, which are rarely needed and have no registers.
  [[gnu::always_inline]] void clear_in_memory() {
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) sums[r][v] = I32{};
    asm volatile("" : "+m"(sums));
  }

  // The carries are also shifted left by `shift` bits.
  [[gnu::always_inline]] void carry_into(Tile& highs, int shift) {
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) {
      highs.sums[r][v] = I32(U32(highs.sums[r][v] + (sums[r][v] >> 16)) << shift);
      sums[r][v] = low_halves(sums[r][v]);
      asm volatile("" : "+m"(highs.sums[r][v]));
      keep_in_register(sums[r][v]);
    }
  }

  [[gnu::always_inline]] void shift_by_a_byte() {
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) sums[r][v] = I32(U32(sums[r][v]) << 8);
  }
};

// Calls visit.operator()<vectors>(first column, column count) for each strip of a block, none above kWidest vectors.
// The partial one goes first: its whole vectors spill into the next row of a dense block, which the others then write.
template <int kWidest, class Visit>
[[gnu::always_inline]] inline void for_each_strip(int64_t columns, const Visit& visit) {
  constexpr int kWide = kWidest * kLanes;
  const int64_t wide_end = columns / kWide * kWide;
  if constexpr (kLanes == kPanel) {
    const int rest = static_cast<int>(columns - wide_end);
    [&]<int... kFewer>(std::integer_sequence<int, kFewer...>) __attribute__((always_inline)) {
      (((rest + kLanes - 1) / kLanes == kFewer + 1 ? visit.template operator()<kFewer + 1>(wide_end, rest) : void()),
       ...);
    }(std::make_integer_sequence<int, kWidest>());
  } else if constexpr (kWidest < kPanelVectors) {
    if (wide_end < columns) visit.template operator()<kWidest>(wide_end, static_cast<int>(columns - wide_end));
  } else {
    int64_t whole = columns / kPanel * kPanel;
    int rest = static_cast<int>(columns - whole);
    if constexpr (kWidest > kPanelVectors) {
      // Half a panel by itself would load an input for each multiplication.
      if (whole > wide_end && rest > 0 && rest <= kPanel / 2) {
        visit.template operator()<kPanelVectors * 3 / 2>(whole -= kPanel, kPanel + rest);
        rest = 0;
      }
    }
    if (rest > kPanel / 2) visit.template operator()<kPanelVectors>(whole, rest);
    if (rest > 0 && rest <= kPanel / 2) visit.template operator()<kPanelVectors / 2>(whole, rest);
    for (int64_t column = wide_end; column < whole; column += kPanel) {
      visit.template operator()<kPanelVectors>(column, kPanel);
    }
  }
  for (int64_t column = 0; column < wide_end; column += kWide) visit.template operator()<kWidest>(column, kWide);
}

// Rows [row, end) of a strip. The count of rows is a multiple of the tile's height.
struct Strip {
  int64_t row, end, column;
  int count;
};

// Calls Kernel::run<rows, vectors>(strip, arguments...), and again with lower tiles for the rows that are left over.
template <class Kernel, int kRows, int kVectors, class... Arguments>
[[gnu::always_inline]] inline void tile_strip(const Strip strip, const Arguments&... arguments) {
  static_assert(kFamily.tile.rows % kRows == 0);
  const int64_t whole = strip.end - static_cast<uint32_t>(strip.end - strip.row) % kRows;
  if (whole > strip.row) {
    Kernel::template run<kRows, kVectors>({strip.row, whole, strip.column, strip.count}, arguments...);
  }
  if constexpr (kRows > 1) {
    if (whole < strip.end) {
      tile_strip<Kernel, kRows / 2, kVectors>({whole, strip.end, strip.column, strip.count}, arguments...);
    }
  }
}

// Kernel::rows(vectors) is the height of its tile of that width.
template <class Kernel, class... Arguments>
void tile_block(int64_t rows, int64_t columns, const Arguments&... arguments) {
  for_each_strip<kTileVectors>(columns, [&]<int kVectors>(int64_t column, int count) {
    tile_strip<Kernel, Kernel::rows(kVectors), kVectors>({0, rows, column, count}, arguments...);
  });
}

}  // namespace tidl::TIDL_FAMILY
