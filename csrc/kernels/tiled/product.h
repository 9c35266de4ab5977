// Cuts a Product into tiles. What differs between instruction sets is a class of Steps, with:
//   kRows       the height of its tiles
//   kCorrected  whether each panel ends with a step of int32 that every sum must start from
//   add(const Operands<rows>&, at, steps, tile)   adds `steps` steps, from byte `at` of the rows, and moves the weights
//   on
#pragma once

#include "kernels/tiled/tile.h"

namespace tidl::TIDL_FAMILY {

template <int kRows>
struct Operands {
  const std::byte* rows[kRows];
  const std::byte* weights;
  int64_t panel_bytes;

  [[gnu::always_inline]] Operands(const Product& product, int64_t row, int64_t column)
      : weights(product.weights + 4 * column * product.steps), panel_bytes(kStepBytes * product.steps) {
    TIDL_EACH(r, kRows) rows[r] = product.input + product.origins[row + r];
  }

  // The weights of a tile's vector `v`, some steps ahead.
  [[gnu::always_inline]] const int32_t* vector(int v, int64_t ahead = 0) const {
    const std::byte* panel = weights + v / kPanelVectors * panel_bytes + ahead * kStepBytes;
    return reinterpret_cast<const int32_t*>(panel) + v % kPanelVectors * kLanes;
  }
};

template <class Steps, bool kWide, int kRows, int kVectors>
[[gnu::noinline]] void multiply_strip(const Product& product, const Sink& sink, int64_t row, const Columns columns) {
  for (; row + kRows <= product.rows; row += kRows) {
    Operands<kRows> operands(product, row, columns.first);
    Tile<kRows, kVectors> tile = {};
    TIDL_EACH(v, kVectors) {
      tile.add_to_rows(v, load(sink.offsets + columns.first + v * kLanes));
      if (Steps::kCorrected) tile.add_to_rows(v, load(operands.vector(v, product.steps - 1)));
    }
    I32 highs[kRows][kVectors];
    if (kWide) __builtin_memset(highs, 0, sizeof highs);
    const Segment* segment = product.segments;
    do {
      Steps::add(operands, segment->offset, segment->steps, tile);
      if (kWide && segment->carry) tile.carry_into(highs);
    } while (++segment != product.segments + product.segment_count);
    tile.template emit<kWide>(sink, row, kRows, columns, &highs);
  }
  if constexpr (kRows > 1) {
    if (row < product.rows) multiply_strip<Steps, kWide, kRows / 2, kVectors>(product, sink, row, columns);
  }
}

template <class Steps, bool kWide = false>
void multiply(const Product& product, const Sink& sink) {
  for_each_strip(product.columns, [&]<int kVectors>(const Columns& columns) {
    multiply_strip<Steps, kWide, Steps::kRows, kVectors>(product, sink, 0, columns);
  });
}

// Only products of 16-bit operands can have sums past 32 bits.
template <class Steps>
void multiply_any_width(const Product& product, const Sink& sink) {
  sink.offset_highs ? multiply<Steps, true>(product, sink) : multiply<Steps, false>(product, sink);
}

}  // namespace tidl::TIDL_FAMILY
